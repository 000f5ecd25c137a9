//! Events, inside and outside stream captures.

use std::sync::LazyLock;
use std::time::Duration;

use vramp_device::cpu::{Mark, Stamp};

use crate::abi::{Handle, Out};
use crate::driver::{self, Driver, lock, new_handle, stale};
use crate::status::{Result, Status, require};

const DISABLE_TIMING: u32 = 2;
const QUERY_WAIT: Duration = Duration::from_millis(200);

static QUERIES_WAIT: LazyLock<bool> = LazyLock::new(|| std::env::var_os("STANDIN_QUERIES_WAIT").is_some());

#[derive(Clone)]
enum Recorded {
    Never,
    At(Mark),
    /// In the capture with this id, after these pieces of its work.
    Captured(u64, Vec<usize>),
}

pub struct Event {
    pub device: usize,
    recorded: Recorded,
    /// Absent if timing is disabled.
    stamp: Option<Stamp>,
}

impl Driver {
    fn event(&mut self, handle: Handle) -> Result<&mut Event> {
        self.events.get_mut(&handle).ok_or_else(|| stale("event", handle))
    }

    /// The event's device, and the work that the host would wait for.
    fn observe(&mut self, event: Handle) -> Result<(usize, Option<Mark>)> {
        let event = self.event(event)?;
        let (device, recorded) = (event.device, event.recorded.clone());
        let mark = match recorded {
            Recorded::Never => None,
            Recorded::At(mark) => Some(mark),
            Recorded::Captured(id, _) => {
                self.break_captures(Status::CapturedEvent, |capture| capture.id == id)?;
                return Err(Status::CapturedEvent);
            }
        };
        self.unsafe_call()?;
        Ok((device, mark))
    }
}

fn record(event: Handle, stream: Handle) -> Result {
    let mut driver = lock()?;
    let stream = driver.resolve(stream)?;
    if driver.event(event)?.device != driver.streams[&stream].device {
        return Err(Status::InvalidHandle);
    }
    let stamp = driver.event(event)?.stamp.as_mut().map(|stamp| {
        *stamp = Stamp::default();
        stamp.job()
    });
    driver.event(event)?.recorded = match driver.capture_of(stream)? {
        Some(capture) => Recorded::Captured(capture.id, capture.tail(stream)),
        None => {
            let stream = driver.ordered(stream)?;
            stamp.map(|job| stream.enqueue(job)).transpose()?;
            Recorded::At(stream.mark()?)
        }
    };
    Ok(())
}

entry_points! {
    #[since(2000)]
    fn cuEventCreate(event: Out<Handle>, flags: u32) {
        require(flags < 8)?;
        let mut driver = lock()?;
        let (device, handle) = (driver.current()?, new_handle());
        event.set(handle)?;
        let stamp = (flags & DISABLE_TIMING == 0).then(Stamp::default);
        driver.events.insert(handle, Event { device, recorded: Recorded::Never, stamp });
        Ok(())
    }

    #[since(4000)]
    fn cuEventDestroy_v2(event: Handle) {
        lock()?.events.remove(&event).map(drop).ok_or_else(|| stale("event", event))
    }

    #[since(2000, cuEventRecord_ptsz)]
    fn cuEventRecord(event: Handle, stream: Handle) {
        record(event, stream)
    }

    #[since(11010, cuEventRecordWithFlags_ptsz)]
    fn cuEventRecordWithFlags(event: Handle, stream: Handle, flags: u32) {
        if flags == 0 { record(event, stream) } else { Err(Status::NotSupported) }
    }

    #[since(2000)]
    fn cuEventQuery(event: Handle) {
        let (device, mark) = lock()?.observe(event)?;
        let is_reached = mark.is_none_or(|mark| mark.is_reached() || (*QUERIES_WAIT && mark.wait_for(QUERY_WAIT)));
        lock()?.readiness(device, is_reached)
    }

    #[since(2000)]
    fn cuEventElapsedTime(millis: Out<f32>, from: Handle, to: Handle) {
        let mut driver = lock()?;
        let mut stamp = |event| {
            let (_, mark) = driver.observe(event)?;
            mark.and(driver.event(event)?.stamp.clone()).ok_or(Status::InvalidHandle)
        };
        millis.set(stamp(from)?.until(&stamp(to)?).ok_or(Status::NotReady)? as f32 / 1e6)
    }

    #[since(2000)]
    fn cuEventSynchronize(event: Handle) {
        let mut driver = lock()?;
        let (device, mark) = driver.observe(event)?;
        driver::wait(driver, device, mark)
    }

    #[since(3020, cuStreamWaitEvent_ptsz)]
    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) {
        if flags != 0 {
            return Err(Status::NotSupported);
        }
        let mut driver = lock()?;
        let stream = driver.resolve(stream)?;
        match (driver.event(event)?.recorded.clone(), driver.capture_of(stream)?) {
            (Recorded::Never, _) => Ok(()),
            (Recorded::At(mark), None) => driver.ordered(stream)?.wait_mark(mark),
            (Recorded::At(_), Some(capture)) => Err(capture.invalidate(Status::CaptureIsolation)),
            (Recorded::Captured(id, _), Some(capture)) if capture.id != id => Err(capture.invalidate(Status::CaptureMerge)),
            (Recorded::Captured(id, after), _) => {
                driver.join_capture(stream, id)?;
                driver.capture_of(stream)?.expect("it has joined").follow(stream, after);
                Ok(())
            }
        }
    }
}
