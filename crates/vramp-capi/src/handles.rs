//! The numbers by which C names what it has opened.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::{Error, Result};

/// The open things of one kind. No number is 0, and none is used twice.
pub(crate) struct Handles<T> {
    kind: &'static str,
    open: Mutex<BTreeMap<u64, Arc<T>>>,
    next: AtomicU64,
}

impl<T> Handles<T> {
    pub const fn new(kind: &'static str) -> Self {
        Handles { kind, open: Mutex::new(BTreeMap::new()), next: AtomicU64::new(1) }
    }

    pub fn add(&self, opened: T) -> u64 {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        self.open.lock().insert(number, Arc::new(opened));
        number
    }

    pub fn get(&self, number: u64) -> Result<Arc<T>> {
        self.open.lock().get(&number).cloned().ok_or_else(|| self.not_open(number))
    }

    pub fn close(&self, number: u64) -> Result<()> {
        // It is dropped outside the lock.
        let closed = self.open.lock().remove(&number);
        closed.map(drop).ok_or_else(|| self.not_open(number))
    }

    fn not_open(&self, number: u64) -> Error {
        Error::invalid(format!(
            "{number} is not an open {}: it was closed already, or never opened",
            self.kind
        ))
    }
}
