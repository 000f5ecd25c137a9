//! Failures on demand, for tests.
//!
//! A test calls [`inject`]. A whole program is given `VRAMP_TEST_FAULT=CALL:N:FAULT`, such as
//! `write:3:full` for the third write or `read:2+:io` for each read from the second on, and
//! `VRAMP_TEST_IO=threads` or `buffered` to do without io_uring or without direct I/O.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// The kind of call that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `read`: a read of one page, or of one piece of a file.
    Read,
    /// `write`: a write of the same.
    Write,
    /// `reserve`: making room for a page in a spill file.
    Reserve,
}

/// How a call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// `full`: ENOSPC.
    Full,
    /// `io`: EIO.
    Io,
    /// `short`: a read meets the end of the file.
    Short,
    /// `flip`: a read comes back with one wrong bit, which only a spill file can notice.
    Flip,
    /// `partial`: the system moves only some of the bytes at first. Not an error.
    Partial,
    /// `no-direct`: the file system refuses direct I/O with EINVAL. Not an error.
    NoDirect,
    /// `no-pin`: the kernel cannot pin the memory for direct I/O, and says EFAULT. Not an error.
    NoPin,
}

/// Keeps a fault in force until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Injected(u64);

struct Rule {
    id: u64,
    under: PathBuf,
    call: Call,
    failing: (u64, u64),
    fault: Fault,
    seen: u64,
}

static RULES: LazyLock<Mutex<Vec<Rule>>> = LazyLock::new(|| {
    let rules = std::env::var("VRAMP_TEST_FAULT").unwrap_or_default();
    Mutex::new(rules.split(',').filter_map(parse).collect())
});

/// Fails the `nth` call from now, counting from 1, on the files at or below the path `under`.
pub fn inject(under: &Path, call: Call, nth: u64, fault: Fault) -> Injected {
    add(under, call, (nth, nth), fault)
}

/// Like [`inject`], but every later call fails too.
pub fn inject_from(under: &Path, call: Call, nth: u64, fault: Fault) -> Injected {
    add(under, call, (nth, u64::MAX), fault)
}

fn add(under: &Path, call: Call, failing: (u64, u64), fault: Fault) -> Injected {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Relaxed);
    RULES.lock().push(Rule { id, under: under.into(), call, failing, fault, seen: 0 });
    Injected(id)
}

impl Injected {
    /// Whether the fault has struck.
    pub fn has_struck(&self) -> bool {
        RULES.lock().iter().any(|rule| rule.id == self.0 && rule.seen >= rule.failing.0)
    }
}

impl Drop for Injected {
    fn drop(&mut self) {
        RULES.lock().retain(|rule| rule.id != self.0);
    }
}

fn parse(text: &str) -> Option<Rule> {
    let mut words = text.split(':');
    let call = match words.next()? {
        "read" => Call::Read,
        "write" => Call::Write,
        "reserve" => Call::Reserve,
        _ => return None,
    };
    let count = words.next()?;
    let first = count.trim_end_matches('+').parse().ok()?;
    let failing = (first, if count.ends_with('+') { u64::MAX } else { first });
    let fault = match words.next()? {
        "full" => Fault::Full,
        "io" => Fault::Io,
        "short" => Fault::Short,
        "flip" => Fault::Flip,
        "partial" => Fault::Partial,
        "no-direct" => Fault::NoDirect,
        "no-pin" => Fault::NoPin,
        _ => return None,
    };
    Some(Rule { id: 0, under: PathBuf::new(), call, failing, fault, seen: 0 })
}

/// Counts a call, and says how it is to fail.
pub(crate) fn next(path: &Path, call: Call) -> Option<Fault> {
    let mut fault = None;
    for rule in RULES.lock().iter_mut().filter(|rule| rule.call == call && path.starts_with(&rule.under)) {
        rule.seen += 1;
        fault = fault.or((rule.failing.0..=rule.failing.1).contains(&rule.seen).then_some(rule.fault));
    }
    fault
}

/// Whether `VRAMP_TEST_IO` asks for this fallback.
pub(crate) fn is_forced(fallback: &str) -> bool {
    static FORCED: LazyLock<String> = LazyLock::new(|| std::env::var("VRAMP_TEST_IO").unwrap_or_default());
    *FORCED == fallback
}
