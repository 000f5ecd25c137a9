//! The moment at which a stream reaches a point.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// A moment that a stream's thread notes once.
#[derive(Clone, Debug, Default)]
pub struct Stamp(Arc<OnceLock<Instant>>);

impl Stamp {
    /// The job that notes it.
    pub fn job(&self) -> impl FnOnce() + Send + 'static {
        let moment = self.0.clone();
        move || _ = moment.set(Instant::now())
    }

    /// The nanoseconds from this moment to `other`, once both have come.
    pub fn until(&self, other: &Stamp) -> Option<i64> {
        let (&from, &to) = (self.0.get()?, other.0.get()?);
        Some((to - from).as_nanos() as i64 - (from - to).as_nanos() as i64)
    }
}
