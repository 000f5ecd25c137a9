//! The order of work: within a stream, between streams, and as the host sees it.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use vramp_device::{Device, Event, Ordering};

use crate::bench::{Bench, add, add_on_host, noise, same};
use crate::memory::on_host;

const LEN: u64 = 4096;

/// # Safety
/// The event must be valid.
unsafe fn poll(device: &dyn Device, event: Event) -> Result<()> {
    // SAFETY: as the caller promises. The case's time limit bounds the wait.
    while !unsafe { device.is_complete(event) }? {
        std::thread::sleep(Duration::from_micros(100));
    }
    Ok(())
}

pub fn order(bench: &Bench) -> Result<()> {
    for stream in [bench.stream, bench.other] {
        // SAFETY: the stream is valid.
        let ordering = unsafe { bench.device.describe_stream(stream) }?.ordering;
        ensure!(ordering == Ordering::Independent, "a new stream is said to be {ordering:?}");
    }
    let ((a, first), (b, _), mut wanted) = (bench.filled(1)?, bench.filled(2)?, noise(3, LEN));
    bench.dawdle(bench.stream)?;
    bench.copy(b, a, LEN, bench.stream)?;
    bench.write(a, &wanted)?;
    bench.dawdle(bench.stream)?;
    bench.add(a, b, LEN, bench.stream)?;
    add_on_host(&mut wanted, &first);
    bench.expect("a copy, an upload, a kernel and a download in turn", a, &wanted)
}

pub fn events(bench: &Bench) -> Result<()> {
    let (device, event, mailbox) = (&*bench.device, bench.event()?, bench.mailbox(LEN)?);
    // SAFETY: the handles are the bench's. The host reads the mailbox once the event says that it may.
    unsafe {
        ensure!(device.is_complete(event)?, "an event that was never recorded is not complete");
        for (seed, stream) in [(1, bench.stream), (2, bench.other)] {
            let (from, bytes) = bench.filled(seed)?;
            bench.dawdle(stream)?;
            bench.copy(mailbox, from, LEN, stream)?;
            device.record(event, stream)?;
            poll(device, event)?;
            same("a copy whose event is complete", on_host(mailbox, LEN), &bytes[..LEN as usize])?;
        }
    }
    Ok(())
}

pub fn waits(bench: &Bench) -> Result<()> {
    let ((a, first), (b, _), (c, mut wanted)) = (bench.filled(1)?, bench.filled(2)?, bench.filled(3)?);
    let (device, event) = (&*bench.device, bench.event()?);
    // SAFETY: the handles are the bench's, and the last stream goes with no work on it.
    unsafe {
        let idle = device.create_stream()?;
        device.wait(bench.stream, event)?;
        bench.add(c, a, LEN, bench.stream)?;
        bench.dawdle(bench.other)?;
        bench.copy(b, a, LEN, bench.other)?;
        device.record(event, bench.other)?;
        device.wait(bench.stream, event)?;
        // The wait is for what the event stood for then.
        device.record(event, idle)?;
        bench.add(c, b, LEN, bench.stream)?;
        device.destroy_stream(idle)?;
    }
    (0..2).for_each(|_| add_on_host(&mut wanted[..LEN as usize], &first));
    bench.expect("a kernel that waited for another stream's copy", c, &wanted)
}

pub fn destruction(bench: &Bench) -> Result<()> {
    let (device, (from, bytes), (to, _)) = (&*bench.device, bench.filled(1)?, bench.filled(2)?);
    let lasting = bench.event()?;
    // SAFETY: each handle is used only while it lives, and the bench's stream follows all the work.
    unsafe {
        let stream = device.create_stream()?;
        let event = device.create_event(stream)?;
        bench.dawdle(stream)?;
        bench.copy(to, from, LEN, stream)?;
        device.record(event, stream)?;
        device.record(lasting, stream)?;
        device.wait(bench.stream, event)?;
        device.destroy_event(event)?;
        device.destroy_stream(stream)?;
        bench.expect("work whose stream and event were destroyed", to, &bytes[..LEN as usize])?;
        poll(device, lasting)
    }
}

pub fn timers(bench: &Bench) -> Result<()> {
    let (device, stream, began) = (&*bench.device, bench.stream, Instant::now());
    // SAFETY: the timers are new, and complete when they are read.
    let (forth, back) = unsafe {
        let timers @ [from, to] = [device.create_timer(stream)?, device.create_timer(stream)?];
        device.record(from, stream)?;
        bench.dawdle(stream)?;
        device.record(to, stream)?;
        poll(device, to)?;
        let spans = (device.elapsed(from, to)?, device.elapsed(to, from)?);
        timers.into_iter().try_for_each(|timer| device.destroy_event(timer))?;
        spans
    };
    // The two clocks need not agree closely, but a wrong unit is out by a thousand.
    let most = 2 * began.elapsed().as_nanos() as i64;
    ensure!(
        (100_000..most).contains(&forth),
        "{forth} ns passed on the device, and {} on the host",
        most / 2
    );
    ensure!((forth + back).abs() <= forth / 100, "{forth} ns passed forwards, and {back} backwards");
    Ok(())
}

pub fn threads(bench: &Bench) -> Result<()> {
    let (device, (step, stride)) = (&*bench.device, bench.filled(1)?);
    let work = |start, mut wanted: Vec<u8>, is_current: bool| {
        let mut got = vec![0; LEN as usize];
        // SAFETY: the stream is this thread's, and so is the memory at `start`.
        unsafe {
            is_current.then(|| device.make_current()).transpose()?;
            let stream = device.create_stream()?;
            for _ in 0..50 {
                add(device, [start, step], LEN, stream)?;
                add_on_host(&mut wanted[..LEN as usize], &stride);
            }
            device.download(&mut got, start, stream)?;
            device.destroy_stream(stream)?;
        }
        same("a new thread's kernels", &got, &wanted[..LEN as usize])
    };
    let units = (2..6).map(|seed| bench.filled(seed)).collect::<Result<Vec<_>>>()?;
    std::thread::scope(|scope| {
        let spawn = |(n, (start, bytes))| scope.spawn(move || work(start, bytes, n % 2 == 0));
        let threads: Vec<_> = units.into_iter().enumerate().map(spawn).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}
