//! Declares entry points: each becomes a C symbol and a row in its module's `ENTRIES`.

use std::cell::Cell;

use crate::status::{Result, Status, complain};

/// An exported function.
pub struct Entry {
    pub symbol: &'static str,
    /// The CUDA version in which this form of the call appeared.
    pub since: i32,
    /// Whether stream 0 means the calling thread's own stream.
    pub per_thread: bool,
    pub address: *const (),
}

// The stand-in's thread-locals have no destructors, so they still work in exit handlers.
thread_local! {
    /// Whether the running call came in through a `_ptds` or `_ptsz` symbol.
    pub static PER_THREAD: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread runs queued host functions, which may not call the driver.
    pub static IS_STREAM: Cell<bool> = const { Cell::new(false) };
}

/// Runs the body of an entry point and gives its `CUresult`.
pub fn enter(per_thread: bool, body: impl FnOnce() -> Result) -> u32 {
    if IS_STREAM.get() {
        return complain(Status::NotPermitted, format_args!("a host function called the driver")) as u32;
    }
    PER_THREAD.set(per_thread);
    body().map_or_else(|status| status as u32, |()| 0)
}

/// Each item is `#[since(VERSION, PER_THREAD_SYMBOL)] fn SYMBOL(PARAMETERS) { BODY }`. The second
/// symbol is optional, and the body gives a `Result`.
macro_rules! entry_points {
    ($(#[since($since:literal $(, $twin:ident)?)] fn $name:ident $params:tt $body:block)*) => {
        $(
            entry_points!(@export false, $name $params $body);
            entry_points!(@export true, $($twin)? $params $body);
        )*

        pub const ENTRIES: &[$crate::export::Entry] = &[$(
            entry_points!(@row false, $since, $name),
            $(entry_points!(@row true, $since, $twin),)?
        )*];
    };
    (@export $per_thread:literal, $name:ident ($($param:ident: $type:ty),* $(,)?) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($param: $type),*) -> u32 {
            $crate::export::enter($per_thread, || {
                $crate::crowd::meet_need(stringify!($name))?;
                $crate::fault::around(stringify!($name), || $body)
            })
        }
    };
    (@export $per_thread:literal, $params:tt $body:block) => {};
    (@row $per_thread:literal, $since:literal, $name:ident) => {
        $crate::export::Entry {
            symbol: stringify!($name),
            since: $since,
            per_thread: $per_thread,
            address: $name as *const (),
        }
    };
}
