//! Streams bytes to a file from a thread of its own, so that the program never waits for a disk. If
//! the file fails or falls behind, it ends where it is and the program goes on.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use vramp_plan::size::Bytes;

use crate::Destination;

/// The most that a crash loses.
const FLUSH_PERIOD: Duration = Duration::from_millis(50);
const LARGEST_BACKLOG: usize = 64 << 20;
/// How long the end of the program waits for the file.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// What makes a file's bytes.
pub(super) trait Source: Send + 'static {
    /// What messages call the file.
    const NAME: &str;
    /// The flag that names the file.
    const FLAG: &str;

    /// How many bytes wait to be taken.
    fn backlog(&self) -> usize;
    /// Whether the file is as long as it may be.
    fn is_full(&self) -> bool;
    /// The next bytes. The file is usable if it stops after them.
    fn take(&mut self) -> Vec<u8>;
    /// Adds the last bytes of a complete file.
    fn end(&mut self);
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Open,
    /// The backlog is still to be written.
    Closing,
    Closed,
}

pub(super) struct Output<S> {
    path: PathBuf,
    say: fn(&str),
    state: Mutex<(S, Stage)>,
    stage_changed: Condvar,
}

impl<S: Source> Output<S> {
    /// Opens the file, or says why there will be none.
    pub fn start(to: &Destination, source: S, say: fn(&str)) -> Option<Arc<Self>> {
        let (name, flag) = (S::NAME, S::FLAG);
        let started = to.claim().and_then(|(file, path)| {
            let state = Mutex::new((source, Stage::Open));
            let output = Arc::new(Output { path, say, state, stage_changed: Condvar::new() });
            let writer = output.clone();
            std::thread::Builder::new().name("vramp-writer".into()).spawn(move || writer.run(file))?;
            Ok(output)
        });
        let wanted = &to.path;
        match &started {
            Ok(output) if output.path == *wanted => {}
            Ok(output) => say(&format!(
                "another process has {wanted:?}, so this one's {name} goes to {:?}; put %p in {flag} to choose the names",
                output.path
            )),
            Err(error) => {
                say(&format!("there will be no {name} in {wanted:?}: {error}; give {flag} another path"))
            }
        }
        started.ok()
    }

    /// Calls `add`, unless the file has ended.
    pub fn with<T>(&self, add: impl FnOnce(&mut S) -> T) -> Option<T> {
        let (source, stage @ Stage::Open) = &mut *self.state.lock() else { return None };
        let value = add(source);
        if source.is_full() {
            *stage = Stage::Closing;
            self.complain("it is as long as vramp can read", "record fewer steps");
        } else if source.backlog() > LARGEST_BACKLOG {
            *stage = Stage::Closing;
            self.complain(
                &format!("writing fell {} behind", Bytes(LARGEST_BACKLOG as u64)),
                "use a faster disk",
            );
        }
        Some(value)
    }

    #[cold]
    fn complain(&self, cause: &str, way_out: &str) {
        (self.say)(&format!(
            "the {} in {:?} stops before the program does: {cause}; {way_out}",
            S::NAME,
            self.path
        ));
    }

    fn run(&self, mut file: File) {
        let mut state = self.state.lock();
        while state.1 != Stage::Closed {
            let (bytes, is_last) = (state.0.take(), state.1 == Stage::Closing);
            if let Err(error) = MutexGuard::unlocked(&mut state, || append(&mut file, &bytes)) {
                self.complain(&error.to_string(), &format!("make room, or give {} another path", S::FLAG));
                state.1 = Stage::Closed;
            } else if is_last {
                state.1 = Stage::Closed;
            } else if state.1 == Stage::Open {
                self.stage_changed.wait_for(&mut state, FLUSH_PERIOD);
            }
        }
        drop(state.0.take());
        self.stage_changed.notify_all();
    }

    /// Completes the file, if it is still open, and waits until it is written.
    pub fn finish(&self) {
        let mut state = self.state.lock();
        if let (source, stage @ Stage::Open) = &mut *state {
            source.end();
            *stage = Stage::Closing;
        }
        self.stage_changed.notify_all();
        if self
            .stage_changed
            .wait_while_for(&mut state, |state| state.1 != Stage::Closed, LAST_WAIT)
            .timed_out()
        {
            self.complain(
                &format!("its last write took over {} s", LAST_WAIT.as_secs()),
                "use a faster disk",
            );
        }
    }
}

/// Adds all of `bytes` to a file, or none.
fn append(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let len = file.metadata()?.len();
    file.write_all(bytes).inspect_err(|_| _ = file.set_len(len))
}
