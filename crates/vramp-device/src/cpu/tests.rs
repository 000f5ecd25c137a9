//! The CPU back end, seen through the `Device` trait.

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
fn bytes_follow_their_frame_and_unmapped_pages_fault() -> Result<()> {
    let (device, start, frames) = mapped_pair()?;
    let (stream, alias, mut bytes) = (device.create_stream()?, start + 4 * UNIT, [0; 4]);
    // SAFETY: the handles are live, and each copy's range is mapped.
    unsafe {
        device.download(&mut bytes, start, stream)?;
        assert_ne!(bytes, [0; 4], "a new frame starts with poison");
        device.map(alias, &[frames[1], frames[0]], UNIT)?;
        device.upload(start + UNIT - 2, b"abcd", stream)?;
        assert!(is_readable(start) && !is_readable(start + 2 * UNIT));
        device.unmap(start, 2 * UNIT)?;
        assert!(!is_readable(start) && !is_readable(start + UNIT));
        device.copy(alias + 2, alias + 2 * UNIT - 2, 2, stream)?;
        device.download(&mut bytes, alias, stream)?;
    }
    assert_eq!(&bytes, b"cdab");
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
fn huge_reservations_are_aligned() -> Result<()> {
    let device = CpuDevice::new(0, UNIT)?;
    let start = device.reserve(2 << 40, 1 << 30)?;
    assert_eq!(start % (1 << 30), 0);
    // SAFETY: nothing is mapped in it.
    unsafe { device.unreserve(start, 2 << 40) }?;
    assert!(matches!(device.reserve(1 << 62, 0), Err(Error::OutOfMemory { .. })));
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
fn events_order_streams_and_outlive_them() -> Result<()> {
    let device = CpuDevice::new(0, UNIT)?;
    let (first, second, third) = (device.create_stream()?, device.create_stream()?, device.create_stream()?);
    let gate = hold(&device, first)?;
    // SAFETY: each handle is used only while it lives.
    unsafe {
        let event = device.create_event(first)?;
        assert!(device.is_complete(event)?);
        device.record(event, first)?;
        device.destroy_stream(first)?;
        device.wait_event(second, event)?;
        device.enqueue(third, || ())?;
        device.synchronize(third)?;
        assert!(!device.mark(second)?.wait_for(Duration::from_millis(20)) && !device.is_complete(event)?);
        drop(gate);
        assert!(device.mark(second)?.wait_for(PATIENCE) && device.is_complete(event)?);
    }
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
fn the_hash_kernel_matches_the_host() -> Result<()> {
    let (device, start, _) = mapped_pair()?;
    let (stream, mut sum) = (device.create_stream()?, [0; 16]);
    // SAFETY: the cells and the sum are mapped.
    unsafe {
        device.upload(start, &[1; 64], stream)?;
        device.upload(start + UNIT, &sum, stream)?;
        device.launch(&hash::KERNEL, 3, &[start, 1, 3, 5, 6, start + UNIT], stream)?;
        device.download(&mut sum, start + UNIT, stream)?;
    }
    let expected = hash::of_cells(&[[u64::from_ne_bytes([1; 8]); 2]; 3], 1, [5, 6]);
    assert_eq!(sum, *expected.map(u64::to_ne_bytes).as_flattened());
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
