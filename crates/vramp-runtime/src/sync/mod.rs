//! The locks, threads and clock that the runtime is built on. In the crate's own tests they are ones that
//! shuttle can schedule.

#[cfg(test)]
mod model;

#[cfg(not(test))]
pub(crate) use std::{
    sync::mpsc::Receiver,
    thread::{Builder, JoinHandle, sleep, yield_now},
    thread_local,
    time::Instant,
};

#[cfg(test)]
pub(crate) use model::{locks::*, threads::*};
#[cfg(not(test))]
pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard};

/// Waits for a message, or for the last sender to go.
#[cfg(not(test))]
pub(crate) fn receive<T>(from: &Receiver<T>) -> Option<T> {
    from.recv().ok()
}
