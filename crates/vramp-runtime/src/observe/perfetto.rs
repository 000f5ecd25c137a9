//! Writes a timeline in the JSON array form of Chrome's trace format, one event to a line. Perfetto
//! loads such a file without its closing bracket, too.

use std::fmt::{self, Display};
use std::io::Write;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::Track;
use super::output::Source;

/// The device shows as a process, and its tracks as threads, with numbers above any real ones.
const DEVICE: u32 = 1 << 24;
const LEVELS: [&str; 3] = ["live", "held", "host"];

/// Nanoseconds, shown as the microseconds that the format wants.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

pub(super) struct Perfetto {
    text: Vec<u8>,
    process: u32,
    threads: FxHashSet<u32>,
    /// Where each track's last slice ends.
    tracks: FxHashMap<Track, u64>,
    levels: [Option<u64>; LEVELS.len()],
}

impl Perfetto {
    pub fn new(device_name: &str) -> Self {
        let process = std::process::id();
        let label =
            |pid, name| json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}});
        let text = format!("[\n{},\n{}", label(process, "host"), label(DEVICE, device_name)).into();
        Perfetto { text, process, threads: Default::default(), tracks: Default::default(), levels: [None; 3] }
    }

    fn add(&mut self, event: impl Display) {
        write!(self.text, ",\n{event}").expect("a vector takes any text");
    }

    fn label(&mut self, pid: u32, tid: u32, name: &str) {
        self.add(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}));
    }

    fn slice(&mut self, (pid, tid): (u32, u32), name: &str, time: Range<u64>, bytes: Option<u64>) {
        let (start, length) = (Micros(time.start), Micros(time.end - time.start));
        let args = bytes.map(|bytes| format!(r#","args":{{"bytes":{bytes}}}"#)).unwrap_or_default();
        let name = json!(name);
        self.add(format_args!(
            r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":{length},"name":{name}{args}}}"#
        ));
    }

    /// Adds work that the device did.
    pub fn work(&mut self, track: Track, name: &str, time: Range<u64>, bytes: Option<u64>) {
        let tid = DEVICE
            + match track {
                Track::In => 1,
                Track::Out => 2,
                Track::Hash => 3,
                Track::Stream(number) => 4 + number,
            };
        if !self.tracks.contains_key(&track) {
            let number = if let Track::Stream(number) = track { format!(" {number}") } else { String::new() };
            self.label(DEVICE, tid, &format!("{}{number}", track.name()));
        }
        // Slices of one track may not overlap, which a correction of the clock could make them do.
        let last_end = self.tracks.entry(track).or_default();
        let time = time.start.max(*last_end)..time.end.max(*last_end);
        *last_end = time.end;
        self.slice((DEVICE, tid), name, time, bytes);
    }

    /// Adds something that the calling thread did.
    pub fn call(&mut self, name: &str, time: Range<u64>) {
        let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        if self.threads.insert(tid) {
            self.label(self.process, tid, &rustix::thread::name().unwrap_or_default().to_string_lossy());
        }
        self.slice((self.process, tid), name, time, None);
    }

    /// Adds those of the live, held and host bytes that have changed.
    pub fn levels(&mut self, now: u64, levels: [u64; LEVELS.len()]) {
        for (index, bytes) in levels.into_iter().enumerate() {
            if self.levels[index].replace(bytes) != Some(bytes) {
                let (now, name) = (Micros(now), LEVELS[index]);
                self.add(format_args!(
                    r#"{{"ph":"C","pid":{DEVICE},"ts":{now},"name":"{name}","args":{{"bytes":{bytes}}}}}"#
                ));
            }
        }
    }
}

impl Source for Perfetto {
    const NAME: &str = "timeline";
    const FLAG: &str = "--timeline";

    fn backlog(&self) -> usize {
        self.text.len()
    }

    fn is_full(&self) -> bool {
        false
    }

    fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.text)
    }

    fn end(&mut self) {
        self.text.extend(b"\n]\n");
    }
}
