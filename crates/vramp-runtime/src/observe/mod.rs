//! Watches a runtime for `--record` and `--timeline`. It never fails a call of the program's, and
//! makes none wait for the device's work or for a file.

mod output;
mod perfetto;
mod recorder;
mod stopwatch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use output::Output;
use parking_lot::{Condvar, Mutex};
use perfetto::Perfetto;
pub(crate) use recorder::{Named, Place, Recorder};
use rustc_hash::FxHashMap;
pub(crate) use stopwatch::Track;
use stopwatch::{Lap, Stopwatch};
use vramp_device::{Device, Stream};
use vramp_plan::pager::Counters;

use crate::{Blocks, Config, Operation};

/// How often finished work is looked for.
const COLLECTION_PERIOD: Duration = Duration::from_millis(5);
/// How long the end of the program waits for running work, to learn its duration.
const LAST_WAIT: Duration = Duration::from_secs(1);
/// A call that takes longer than this many nanoseconds did more than queue work.
const SLOW_CALL: u64 = 30_000;
/// One that takes longer than this on an idle stream was loading its kernel, or running it.
const LOADING_CALL: u64 = 1_000_000;
const MOST_NAMES: usize = 1 << 16;

/// What a timed piece of work was.
enum Work {
    /// The program's, with its number in the recording.
    Launch { name: Arc<str>, number: Option<u64> },
    /// The pager's.
    Transfer { bytes: u64 },
}

/// Times are nanoseconds since `epoch`.
pub(crate) struct Observer {
    epoch: Instant,
    recorder: Option<Arc<Output<Recorder>>>,
    timeline: Option<Arc<Output<Perfetto>>>,
    stopwatch: Stopwatch<Work>,
    names: Mutex<FxHashMap<u64, Arc<str>>>,
    has_finished: Mutex<bool>,
    wake_collector: Condvar,
}

impl Observer {
    /// Starts one if `config` asks for a file, and that file can be had.
    pub fn start(device: &Arc<dyn Device>, config: &Config) -> Option<Arc<Observer>> {
        let epoch = Instant::now();
        let recorder =
            config.record.as_ref().and_then(|to| Output::start(to, Recorder::default(), config.say));
        let timeline = config.timeline.as_ref();
        let timeline =
            timeline.and_then(|to| Output::start(to, Perfetto::new(&device.info().name), config.say));
        if recorder.is_none() && timeline.is_none() {
            return None;
        }
        let observer = Arc::new(Observer {
            epoch,
            recorder,
            timeline,
            stopwatch: Stopwatch::new(device.clone(), epoch),
            names: Mutex::default(),
            has_finished: Mutex::new(false),
            wake_collector: Condvar::new(),
        });
        let (collector, on_start) = (observer.clone(), config.on_background_start);
        let thread = std::thread::Builder::new().name("vramp-timers".into()).spawn(move || {
            on_start();
            collector.run_collector();
        });
        if let Err(error) = thread {
            (config.say)(&format!("launches go untimed: cannot start a thread ({error}); raise ulimit -u"));
        }
        Some(observer)
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    /// Calls `note` while there is a recording.
    pub fn record<T>(&self, note: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        self.recorder.as_ref()?.with(note)
    }

    fn draw(&self, draw: impl FnOnce(&mut Perfetto)) -> Option<()> {
        self.timeline.as_ref()?.with(draw)
    }

    /// Keeps the time until the result is dropped out of the program's own.
    pub fn visit(&self) -> Visit<'_> {
        let start = self.now();
        self.record(|recorder| recorder.enter(start));
        Visit { observer: self, start }
    }

    /// Shows this thread as busy with `name` until the result is dropped.
    pub fn span(&self, name: &'static str) -> Option<Span<'_>> {
        self.timeline.is_some().then(|| Span { observer: self, name, start: self.now() })
    }

    /// Shows the live, held and host bytes.
    pub fn levels(&self, counters: &Counters) {
        self.draw(|timeline| {
            timeline.levels(self.now(), [counters.live.now, counters.held.now, counters.host.now])
        });
    }

    fn name(&self, operation: &Operation) -> Arc<str> {
        if let Some(name) = self.names.lock().get(&operation.key) {
            return name.clone();
        }
        let (name, mut names) = (Arc::<str>::from(operation.name()), self.names.lock());
        if names.len() >= MOST_NAMES {
            names.clear();
        }
        names.insert(operation.key, name.clone());
        name
    }

    /// Looks each operation's name up again at its next launch.
    pub fn forget_names(&self) {
        self.names.lock().clear();
    }

    /// Starts a lap, after doing the collector's work if that has fallen behind.
    ///
    /// # Safety
    /// The stream must be valid and not capturing, and name its context.
    unsafe fn start_lap(&self, stream: Stream, track: Track) -> Option<Lap> {
        // Half of the limit leaves room for the laps that other threads add meanwhile.
        if self.stopwatch.is_half_full() {
            self.collect();
        }
        // SAFETY: as the caller promises.
        unsafe { self.stopwatch.start(stream, track) }
    }

    /// Times and records the work that `enqueue` puts on a stream of the program's.
    ///
    /// # Safety
    /// The stream must be valid and not capturing, and name its context.
    pub unsafe fn launch<T>(
        &self,
        (stream, place): (Stream, &Place),
        operation: &Operation,
        named: &[Named],
        enqueue: impl FnOnce() -> T,
    ) -> T {
        if self.record(|_| {}).or_else(|| self.draw(|_| {})).is_none() {
            return enqueue();
        }
        let name = self.name(operation);
        // SAFETY: as the caller promises.
        let mut lap = unsafe { self.start_lap(stream, Track::Stream(place.stream)) };
        let (called, value, returned) = (self.now(), enqueue(), self.now());
        let took = returned - called;
        // SAFETY: as the caller promises.
        lap = lap.and_then(|lap| unsafe { self.stopwatch.stop(lap, stream) });

        let has_drained = took > SLOW_CALL && lap.as_ref().is_some_and(|lap| self.stopwatch.has_begun(lap));
        let call = match operation.blocks {
            Blocks::Always => recorder::Call::Drained { took },
            Blocks::Sometimes if has_drained => recorder::Call::Drained { took },
            _ if took > SLOW_CALL && !has_drained => recorder::Call::HeldUp { took },
            _ => {
                // The host's time must not count a second time, as the device's.
                lap.iter_mut().filter(|_| took > LOADING_CALL).for_each(|lap| lap.not_before = returned);
                recorder::Call::Queued { took }
            }
        };
        let number = self.record(|recorder| recorder.launch(place, (operation.key, &name), named, call));
        lap.into_iter()
            .for_each(|lap| self.stopwatch.follow(lap, Work::Launch { name: name.clone(), number }));
        value
    }

    /// Shows the pager's copy or hash of `bytes`, which is queued until the result is dropped.
    ///
    /// # Safety
    /// The stream must stay valid until then, and name its context.
    pub unsafe fn transfer(&self, stream: Stream, track: Track, bytes: u64) -> Option<Transfer<'_>> {
        self.draw(|_| {})?;
        // SAFETY: as the caller promises.
        let lap = unsafe { self.start_lap(stream, track) };
        Some(Transfer { observer: self, lap, stream, bytes })
    }

    fn collect(&self) {
        self.stopwatch.collect(|work, track, time| match work {
            Work::Launch { name, number } => {
                number.and_then(|number| {
                    self.record(|recorder| recorder.duration(number, time.end - time.start))
                });
                self.draw(|timeline| timeline.work(track, &name, time, None));
            }
            Work::Transfer { bytes } => {
                _ = self.draw(|timeline| timeline.work(track, track.name(), time, Some(bytes)))
            }
        });
    }

    fn run_collector(&self) {
        let mut has_finished = self.has_finished.lock();
        while !*has_finished {
            parking_lot::MutexGuard::unlocked(&mut has_finished, || self.collect());
            self.wake_collector.wait_while_for(&mut has_finished, |it| !*it, COLLECTION_PERIOD);
        }
    }

    /// Lets go of the contexts that `is_gone` picks, whose work has all finished.
    pub fn forget_contexts(&self, is_gone: impl Fn(usize) -> bool) {
        self.collect();
        self.stopwatch.close(is_gone);
    }

    /// Completes the files. Later calls leave no mark in them.
    pub fn finish(&self) {
        if std::mem::replace(&mut self.has_finished.lock(), true) {
            return;
        }
        self.wake_collector.notify_one();
        let (_visit, start) = (self.visit(), Instant::now());
        self.collect();
        while !self.stopwatch.is_idle() && start.elapsed() < LAST_WAIT {
            std::thread::sleep(COLLECTION_PERIOD);
            self.collect();
        }
        self.recorder.iter().for_each(|output| output.finish());
        self.timeline.iter().for_each(|output| output.finish());
        self.stopwatch.close(|_| true);
    }
}

/// A call of the program's that is inside the runtime.
pub(crate) struct Visit<'a> {
    observer: &'a Observer,
    start: u64,
}

impl Visit<'_> {
    /// Whether the call has had to wait.
    pub fn is_slow(&self) -> bool {
        self.observer.now() - self.start > SLOW_CALL
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.observer.record(|recorder| recorder.leave(self.observer.now()));
    }
}

/// Something that a host thread is doing.
pub(crate) struct Span<'a> {
    observer: &'a Observer,
    name: &'static str,
    start: u64,
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        let time = self.start..self.observer.now();
        self.observer.draw(|timeline| timeline.call(self.name, time));
    }
}

/// A copy or a hash that the pager is queueing.
pub(crate) struct Transfer<'a> {
    observer: &'a Observer,
    lap: Option<Lap>,
    stream: Stream,
    bytes: u64,
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        let stopwatch = &self.observer.stopwatch;
        // SAFETY: the caller of `transfer` keeps the stream valid until now.
        if let Some(lap) = self.lap.take().and_then(|lap| unsafe { stopwatch.stop(lap, self.stream) }) {
            stopwatch.follow(lap, Work::Transfer { bytes: self.bytes });
        }
    }
}
