//! What the CPU back end does beyond the promises that `vramp-selftest` checks on every back end.

use std::sync::mpsc;
use std::time::Duration;

use super::*;
use crate::hash;

const UNIT: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

/// A device of four units, with two frames mapped at the start of a reservation of eight.
fn mapped_pair() -> Result<(CpuDevice, Addr, [Frame; 2])> {
    let device = CpuDevice::new(4 * UNIT, UNIT)?;
    let start = device.reserve(8 * UNIT, 0)?;
    let frames = [device.create_frame(Tier::Vram, UNIT)?, device.create_frame(Tier::Host, UNIT)?];
    // SAFETY: the frames and the reservation are new.
    unsafe { device.map(start, &frames, UNIT) }?;
    Ok((device, start, frames))
}

/// Asks the kernel to read a byte, which fails where a load would fault.
fn is_readable(at: Addr) -> bool {
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the kernel checks the address.
    unsafe { libc::write(std::os::fd::AsRawFd::as_raw_fd(&writer), at as *const _, 1) == 1 }
}

/// Blocks `stream` until the result is dropped.
fn hold(device: &CpuDevice, stream: Stream) -> Result<mpsc::Sender<()>> {
    let (gate, opened) = mpsc::channel();
    device.enqueue(stream, move || _ = opened.recv_timeout(PATIENCE))?;
    Ok(gate)
}

#[test]
fn new_frames_hold_poison_and_unmapped_pages_fault() -> Result<()> {
    let (device, start, _) = mapped_pair()?;
    let (stream, mut bytes) = (device.create_stream()?, [0; 4]);
    // SAFETY: the stream is live, and the range is mapped while it is read.
    unsafe {
        device.download(&mut bytes, start, stream)?;
        assert_ne!(bytes, [0; 4]);
        assert!(is_readable(start) && !is_readable(start + 2 * UNIT));
        device.unmap(start, 2 * UNIT)?;
    }
    assert!(!is_readable(start) && !is_readable(start + UNIT));
    Ok(())
}

#[test]
fn only_vram_is_limited() -> Result<()> {
    let device = CpuDevice::new(4 * UNIT, UNIT)?;
    let frame = device.create_frame(Tier::Vram, 3 * UNIT)?;
    device.create_frame(Tier::Host, 100 * UNIT)?;
    assert_eq!(device.free_memory()?, UNIT);
    assert!(matches!(device.create_frame(Tier::Vram, 2 * UNIT), Err(Error::OutOfMemory { .. })));
    // SAFETY: the frame is mapped nowhere.
    unsafe { device.destroy_frame(frame) }?;
    assert_eq!(device.free_memory()?, 4 * UNIT);
    Ok(())
}

#[test]
fn addresses_run_out() -> Result<()> {
    assert!(matches!(CpuDevice::new(0, UNIT)?.reserve(1 << 62, 0), Err(Error::OutOfMemory { .. })));
    Ok(())
}

#[test]
fn misuse_is_refused_and_changes_nothing() -> Result<()> {
    let (device, start, frames) = mapped_pair()?;
    let (wide, stream) = (device.create_frame(Tier::Vram, 2 * UNIT)?, device.create_stream()?);
    // SAFETY: this back end checks handles and ranges before it acts.
    let outcomes = unsafe {
        device.map(start + 4 * UNIT, &[wide], 2 * UNIT)?;
        [
            device.map(start + UNIT, &frames, UNIT),
            device.map(start + 3 * UNIT, &frames, UNIT),
            device.map(start + 7 * UNIT, &frames, UNIT),
            device.map(start + 2 * UNIT + 4096, &frames[..1], UNIT),
            device.map(start + 2 * UNIT, &[frames[0], wide], UNIT),
            device.unmap(start, 3 * UNIT),
            device.unmap(start + 4 * UNIT, UNIT),
            device.unmap(start + 5 * UNIT, UNIT),
            device.unreserve(start, 8 * UNIT),
            device.destroy_frame(wide),
            device.create_frame(Tier::Vram, UNIT + 1).map(drop),
            device.reserve(UNIT, 3).map(drop),
            device.copy(start, start + 4, 8, stream),
            device.destroy_event(Event(999)),
        ]
    };
    for (case, outcome) in outcomes.iter().enumerate() {
        assert!(matches!(outcome, Err(Error::Driver { code: libc::EINVAL, .. })), "{case}: {outcome:?}");
    }
    let readable: Vec<bool> = (0..8).map(|unit| is_readable(start + unit * UNIT)).collect();
    assert_eq!(readable, [true, true, false, false, true, true, false, false]);
    assert!(CpuDevice::new(UNIT, 3 * UNIT).is_err() && CpuDevice::new(UNIT, 512).is_err());
    Ok(())
}

#[test]
fn queued_work_outlives_the_device() -> Result<()> {
    let (device, start, _) = mapped_pair()?;
    let stream = device.create_stream()?;
    let (gate, (report, seen)) = (hold(&device, stream)?, mpsc::channel());
    device.enqueue(stream, move || report.send(is_readable(start)).unwrap())?;
    drop((device, gate));
    assert_eq!(seen.recv_timeout(PATIENCE), Ok(true));
    Ok(())
}

#[test]
fn a_panicking_kernel_is_a_sticky_error() -> Result<()> {
    let device = CpuDevice::new(0, UNIT)?;
    let (stream, other) = (device.create_stream()?, device.create_stream()?);
    let (gate, (report, seen)) = (hold(&device, stream)?, mpsc::channel());
    // SAFETY: the kernel checks the number of its arguments before it touches memory.
    unsafe {
        let event = device.create_event(stream)?;
        device.launch(&hash::KERNEL, 1, &[], stream)?;
        device.enqueue(stream, move || report.send(()).unwrap())?;
        device.record(event, stream)?;
        drop(gate);
        let fault = device.synchronize(stream).unwrap_err();
        assert!(fault.to_string().contains("six arguments"), "{fault}");
        assert_eq!(device.is_complete(event), Err(fault.clone()));
        assert_eq!(device.enqueue(other, || ()), Err(fault));
    }
    assert!(seen.try_recv().is_err(), "work ran after the fault");
    Ok(())
}
