//! Addresses, frames and copies. Kernels and copy engines translate addresses apart, so both look.

use std::slice;

use anyhow::{Result, bail, ensure};
use vramp_device::{Addr, Error, Memory, Tier};

use crate::bench::{Bench, add_on_host, noise, optional, same};

/// # Safety
/// The host must be able to use the bytes, and no work may while the result is in use.
pub unsafe fn on_host<'a>(start: Addr, len: u64) -> &'a mut [u8] {
    // SAFETY: as the caller promises.
    unsafe { slice::from_raw_parts_mut(start as *mut u8, len as usize) }
}

pub fn description(bench: &Bench) -> Result<()> {
    let (info, free) = (bench.device.info(), bench.device.free_memory()?);
    ensure!(info.granularity.is_power_of_two(), "its granularity is {}", info.granularity);
    ensure!(!info.name.is_empty(), "it has no name");
    ensure!(free > 0 && free <= info.total_memory, "{free} of its {} bytes are free", info.total_memory);
    Ok(())
}

pub fn reservations(bench: &Bench) -> Result<()> {
    let (device, frame, bytes) = (&bench.device, bench.frame(Tier::Vram)?, noise(1, 4096));
    for (len, align) in [(3 * bench.unit, 32 * bench.unit), (1 << 40, 1 << 30)] {
        let (start, beside) = (device.reserve(len, align)?, bench.reserve(1)?);
        ensure!(start % align == 0, "{start:#x} is not a multiple of {align:#x}");
        ensure!(!(start..start + len).contains(&beside), "two reservations overlap at {beside:#x}");
        let last = start + len - bench.unit;
        bench.map(last, &[frame])?;
        bench.write(last, &bytes)?;
        bench.expect("the end of a reservation", last, &bytes)?;
        bench.unmap(last, 1)?;
        // SAFETY: it is whole, and nothing is mapped in it.
        unsafe { device.unreserve(start, len) }?;
    }
    Ok(())
}

pub fn copies(bench: &Bench) -> Result<()> {
    let ((from, source), (to, mut wanted)) = (bench.filled(1)?, bench.filled(2)?);
    let unit = source.len();
    for (to_at, from_at, len) in [(0, 0, 1), (3, 1, 4097), (unit - 7, 64, 7), (8192, 5, unit / 2 + 3)] {
        bench.copy(to + to_at as u64, from + from_at as u64, len as u64, bench.stream)?;
        wanted[to_at..][..len].copy_from_slice(&source[from_at..][..len]);
        bench.expect(format_args!("a copy of {len} bytes"), to, &wanted)?;
    }
    bench.write(to + 11, b"odd")?;
    wanted[11..14].copy_from_slice(b"odd");
    bench.expect("an upload at an odd address", to + 1, &wanted[1..100])
}

pub fn aliases(bench: &Bench) -> Result<()> {
    let (frame, (step, stride)) = (bench.frame(Tier::Vram)?, bench.filled(1)?);
    let (first, second, mut wanted) = (bench.alias(frame)?, bench.alias(frame)?, noise(2, bench.unit));
    bench.write(first, &wanted)?;
    bench.expect("an upload, read through an alias", second, &wanted)?;
    for at in [second, first, second] {
        bench.add(at, step, bench.unit, bench.stream)?;
        add_on_host(&mut wanted, &stride);
    }
    bench.expect("kernels that took turns at two aliases", first, &wanted)?;
    bench.unmap(first, 1)?;
    bench.expect("an alias that outlived the other", second, &wanted)
}

/// Moves frames of these tiers round two addresses, as the pager does.
fn rotate(bench: &Bench, tiers: [Tier; 3]) -> Result<()> {
    let (unit, start, (step, stride)) = (bench.unit, bench.reserve(2)?, bench.filled(1)?);
    let mut frames = Vec::new();
    for (seed, tier) in (2..).zip(tiers) {
        let frame = bench.frame(tier)?;
        let (alias, bytes) = (bench.alias(frame)?, noise(seed, unit));
        bench.write(alias, &bytes)?;
        frames.push((frame, alias, bytes));
    }
    for turn in 0..7 {
        let (at, (frame, alias, wanted)) = (start + turn % 2 * unit, &mut frames[turn as usize % 3]);
        bench.map(at, &[*frame])?;
        bench.expect(format_args!("mapping {turn}, read by a copy"), at, wanted)?;
        bench.add(at, step, unit, bench.stream)?;
        add_on_host(wanted, &stride);
        bench.unmap(at, 1)?;
        bench.expect(format_args!("mapping {turn}, changed by a kernel"), *alias, wanted)?;
    }
    Ok(())
}

pub fn remapping(bench: &Bench) -> Result<()> {
    rotate(bench, [Tier::Vram; 3])
}

pub fn runs(bench: &Bench) -> Result<()> {
    let (unit, start, mirror) = (bench.unit, bench.reserve(3)?, bench.reserve(3)?);
    let [a, b, c] = [bench.frame(Tier::Vram)?, bench.frame(Tier::Vram)?, bench.frame(Tier::Vram)?];
    let (mut wanted, (step, stride)) = (noise(1, 3 * unit), bench.filled(2)?);
    bench.map(start, &[a, b, c])?;
    bench.map(mirror, &[c, a, b])?;
    bench.write(start, &wanted)?;
    bench.copy(start + 2 * unit - 100, start + unit - 50, 300, bench.stream)?;
    wanted.copy_within(unit as usize - 50..unit as usize + 250, 2 * unit as usize - 100);
    bench.add(start + unit / 2, step, unit, bench.stream)?;
    add_on_host(&mut wanted[unit as usize / 2..], &stride);
    bench.expect("work across the ends of frames", start, &wanted)?;
    bench.unmap(start, 2)?;
    bench.expect(
        "the rest of a run that was partly unmapped",
        start + 2 * unit,
        &wanted[2 * unit as usize..],
    )?;
    wanted.rotate_right(unit as usize);
    bench.expect("the same frames in another order", mirror, &wanted)?;
    bench.map(start, &[c, a])?;
    bench.expect("a run that was mapped again", start, &wanted[..2 * unit as usize])
}

pub fn host_frames(bench: &Bench) -> Result<()> {
    let (unit, frame, (vram, mut bytes)) = (bench.unit, bench.frame(Tier::Host)?, bench.filled(1)?);
    let is_mapped = bench.device.maps_host_frames();
    let host = if is_mapped { bench.alias(frame)? } else { frame.0 };
    // SAFETY: it is a whole host frame, which the host uses only once the streams are idle.
    unsafe {
        is_mapped.then(|| bench.device.open_to_host(host, unit)).transpose()?;
        bench.copy(host, vram, unit, bench.stream)?;
        bench.add(host, vram, unit, bench.stream)?;
        add_on_host(&mut bytes, &noise(1, unit));
        bench.drain()?;
        same("a host frame, read by the host", on_host(host, unit), &bytes)?;
        on_host(host, unit).copy_from_slice(&noise(2, unit));
    }
    bench.copy(vram, host, unit, bench.stream)?;
    bench.expect("a host frame, written by the host", vram, &noise(2, unit))
}

pub fn host_remapping(bench: &Bench) -> Result<()> {
    bench.need_host_mappings()?;
    rotate(bench, [Tier::Host, Tier::Vram, Tier::Host])
}

pub fn mailboxes(bench: &Bench) -> Result<()> {
    let (mailbox, (step, stride)) = (bench.mailbox(4096)?, bench.filled(1)?);
    for seed in 2..5 {
        let mut wanted = noise(seed, 4096);
        // SAFETY: the host uses the mailbox only while the streams are idle.
        unsafe {
            on_host(mailbox, 4096).copy_from_slice(&wanted);
            bench.add(mailbox, step, 4096, bench.stream)?;
            bench.drain()?;
            add_on_host(&mut wanted, &stride);
            same("a mailbox that a kernel changed", on_host(mailbox, 4096), &wanted)?;
        }
    }
    Ok(())
}

pub fn kinds(bench: &Bench) -> Result<()> {
    const LEN: u64 = 64 << 10;
    let (device, (vram, stride)) = (&bench.device, bench.filled(1)?);
    let kind = device.memory_at(vram + 1)?;
    ensure!(kind == Memory::Device, "VRAM is said to be {kind:?}");
    let kind = device.memory_at(bench.mailbox(64)? + 1)?;
    ensure!(matches!(kind, Memory::Pinned | Memory::Device), "a mailbox is said to be {kind:?}");
    // A failure leaves work running, so this is never freed.
    let start = (Vec::leak(vec![0u8; 2 * LEN as usize]).as_mut_ptr() as Addr).next_multiple_of(LEN);
    let try_out = |what: &str| {
        let mut wanted = stride[..LEN as usize].to_vec();
        bench.copy(start, vram, LEN, bench.stream)?;
        match device.memory_at(start + 1)? {
            Memory::Pageable => {}
            Memory::OtherDevice => bail!("{what} is said to be another device's"),
            _ => bench.add(start, vram, LEN, bench.stream).map(|()| add_on_host(&mut wanted, &stride))?,
        }
        bench.drain()?;
        // SAFETY: the streams are idle.
        same(what, unsafe { on_host(start, LEN) }, &wanted)?;
        // SAFETY: likewise.
        unsafe { on_host(start, LEN) }.fill(0);
        Ok(())
    };
    try_out("the program's memory")?;
    // SAFETY: the memory stays, and `try_out` leaves no copy running.
    unsafe {
        optional(device.pin_host(start, LEN))?;
        try_out("pinned memory")?;
        device.unpin_host(start)?;
    }
    try_out("memory that was pinned")
}

pub fn running_out(bench: &Bench) -> Result<()> {
    // No card can give this much, so nothing is taken from other programs.
    let len = (2 * bench.device.info().total_memory).next_multiple_of(bench.unit);
    match bench.device.create_frame(Tier::Vram, len) {
        Err(Error::OutOfMemory { .. }) => {}
        Err(error) => bail!("a frame of twice the VRAM must run out of memory, but {error}"),
        Ok(_) => bail!("a frame of twice the VRAM was given"),
    }
    let (start, mut wanted) = bench.filled(1)?;
    bench.add(start, start, bench.unit, bench.stream)?;
    add_on_host(&mut wanted, &noise(1, bench.unit));
    bench.expect("work after running out", start, &wanted)
}
