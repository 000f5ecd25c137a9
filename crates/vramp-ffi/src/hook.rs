//! How a hook is declared, and what every hook does on its way in and out.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use smallvec::SmallVec;
use vramp_device::Stream;
use vramp_device::cuda::Symbol;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_runtime::{Operation, Queue, Use};

use crate::hooks::{capture, peers};
use crate::process::Active;
use crate::{ledger, lookup, process, report};

/// One exported symbol that stands in for the driver's.
pub struct Hook {
    /// The name that `cuGetProcAddress` takes.
    pub base: &'static str,
    /// The first CUDA version in which that name means this symbol.
    pub since: i32,
    /// Whether stream 0 means the calling thread's own stream.
    pub per_thread: bool,
    pub real: &'static Symbol,
    pub wrapper: *mut c_void,
}

/// Declares hooks, and lists them in `HOOKS`. Each is written as
/// `"base" since fn symbol | per_thread_symbol (arguments) { body }`.
///
/// A body is an `unsafe` context whose arguments are as the driver documents them. In it, the first
/// name given is a [`Call`], and the second is the driver's own function.
macro_rules! hooks {
    (|$call:ident, $real:ident| $(
        $base:literal $since:literal fn $name:ident $(| $per_thread:ident)? ($($args:tt)*) $body:block
    )*) => {
        $($crate::hook::hooks!(@variants $name $($per_thread)?, $call, $real, ($($args)*), $body);)*
        pub const HOOKS: &[$crate::hook::Hook] = &[$(
            $crate::hook::hooks!(@entry $base, $since, $name, false),
            $($crate::hook::hooks!(@entry $base, $since, $per_thread, true),)?
        )*];
    };
    (@variants $name:ident $($per_thread:ident)?, $call:ident, $real:ident, $args:tt, $body:block) => {
        $crate::hook::hooks!(@export $name, false, $call, $real, $args, $body);
        $($crate::hook::hooks!(@export $per_thread, true, $call, $real, $args, $body);)?
    };
    (@entry $base:literal, $since:literal, $name:ident, $per_thread:literal) => {
        $crate::hook::Hook {
            base: $base,
            since: $since,
            per_thread: $per_thread,
            real: &$name::REAL,
            wrapper: $name as *mut std::ffi::c_void,
        }
    };
    (@export $name:ident, $per_thread:literal, $call:ident, $real:ident,
        ($($arg:ident: $type:ty),* $(,)?), $body:block) => {
        #[allow(non_snake_case)]
        mod $name {
            use vramp_device::cuda::Symbol;
            pub static REAL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
        }
        #[unsafe(no_mangle)]
        #[allow(non_snake_case, unused_unsafe)]
        unsafe extern "C" fn $name($($arg: $type),*) -> vramp_device::cuda::sys::Status {
            // SAFETY: the hook has the signature of the driver's function.
            let $real = |$($arg: $type),*| unsafe { vramp_device::call_symbol!($name::REAL, $($arg: $type),*) };
            let $call = $crate::hook::Call { symbol: stringify!($name), per_thread: $per_thread, forward: || $real($($arg),*) };
            // SAFETY: the program passes what the driver documents, which is all that a body relies on.
            $call.guard(|| unsafe { $body })
        }
    };
}
pub(crate) use hooks;

/// What hooks do: their bodies, unless a panic or a fork has ended that.
static MODE: AtomicU8 = AtomicU8::new(SERVING);
const SERVING: u8 = 0;
const PANICKED: u8 = 1;
const FORKED: u8 = 2;

thread_local! {
    /// Set inside a hook, so that a tool which the driver calls back passes straight through.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static THREAD: ThreadStreams = ThreadStreams::new();
}

/// Makes every driver call of this thread pass straight through.
pub fn bypass_on_this_thread() {
    INSIDE.set(true);
}

/// Sets whether this thread's driver calls pass straight through, and gives what was so.
pub fn set_inside(is_inside: bool) -> bool {
    INSIDE.replace(is_inside)
}

/// Whether this thread is in a hook, as it may be when a signal handler runs.
pub fn is_inside() -> bool {
    INSIDE.get()
}

/// Makes every call pass straight through in the children of later forks. Once the driver has started
/// it refuses them all, and any lock may have been inherited taken.
pub fn watch_forks() {
    extern "C" fn in_child() {
        MODE.store(FORKED, Ordering::Relaxed);
        process::disown();
    }
    static WATCHING: Once = Once::new();
    // SAFETY: it is a function of this library, which is never unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Numbers a thread's default streams, and forgets them when it ends.
struct ThreadStreams(u64);

impl ThreadStreams {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        ThreadStreams(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for ThreadStreams {
    fn drop(&mut self) {
        for active in process::all() {
            active.runtime.forget_queues(|queue| queue.instance == self.0);
        }
        // The child of a fork may have inherited the lock taken.
        if MODE.load(Ordering::Relaxed) == SERVING {
            capture::forget_thread(self.0);
        }
    }
}

/// The number of this thread if `stream` means its own stream, or else 0.
#[inline]
pub fn instance_of(stream: Handle) -> u64 {
    match stream {
        sys::STREAM_PER_THREAD => {
            THREAD.try_with(|thread| thread.0).unwrap_or_else(|_| ThreadStreams::new().0)
        }
        _ => 0,
    }
}

/// One call of a hook.
pub struct Call<F> {
    /// The name that the hook is exported under.
    pub symbol: &'static str,
    pub per_thread: bool,
    /// Makes the same call to the driver.
    pub forward: F,
}

impl<F: Fn() -> Status> Call<F> {
    #[inline]
    pub fn forward(&self) -> Status {
        (self.forward)()
    }

    /// Runs a hook's body. After a panic the runtime cannot be trusted, so every hook fails.
    #[inline]
    pub fn guard(&self, body: impl FnOnce() -> Status) -> Status {
        lookup::real_dlsym();
        INSIDE.with(|inside| {
            if inside.get() {
                return self.forward();
            }
            match MODE.load(Ordering::Relaxed) {
                SERVING => {}
                FORKED => return self.forward(),
                _ => return sys::UNKNOWN,
            }
            inside.set(true);
            let status = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
                MODE.store(PANICKED, Ordering::Relaxed);
                report::say("an internal error stopped vramp, and GPU calls will fail; please report it");
                sys::UNKNOWN
            });
            crate::fault::watch(status);
            inside.set(false);
            status
        })
    }

    /// The handle that means `stream` in every variant of every call.
    #[inline]
    pub fn resolve(&self, stream: Handle) -> Handle {
        match stream {
            0 if self.per_thread => sys::STREAM_PER_THREAD,
            0 => sys::STREAM_LEGACY,
            _ => stream,
        }
    }

    /// The queue that work on `stream` would run on now. There is none while it is being captured,
    /// or without the context that it needs.
    ///
    /// # Safety
    /// The stream must be valid.
    #[inline]
    pub unsafe fn queue(&self, stream: Handle) -> Option<Queue> {
        let (handle, mut context) = (self.resolve(stream), 0);
        // SAFETY: the stream is valid, and the query only writes its result.
        unsafe {
            if handle <= sys::STREAM_PER_THREAD {
                sys::cuCtxGetCurrent(&mut context);
                (context != 0).then_some(())?;
            }
            (!capture::is_capturing(handle)).then_some(())?;
        }
        Some(Queue { stream: Stream { handle, context }, instance: instance_of(handle) })
    }

    /// Forwards the call as work on `stream` that names `uses`.
    ///
    /// # Safety
    /// The stream must be valid.
    #[inline]
    pub unsafe fn submit(&self, stream: Handle, operation: Operation, uses: &[Use]) -> Status {
        // SAFETY: the stream is valid.
        unsafe { self.submit_with(stream, operation, uses, || ledger::with_room(&self.forward)) }
    }

    /// Calls `enqueue` to put work that names `uses` on `stream`.
    ///
    /// # Safety
    /// The stream must be valid.
    #[inline]
    pub unsafe fn submit_with(
        &self,
        stream: Handle,
        operation: Operation,
        uses: &[Use],
        enqueue: impl FnOnce() -> Status,
    ) -> Status {
        let Some(first) = process::all().first() else { return enqueue() };
        crate::tables::survey::make_if_due();
        let followed = (operation.runs_code && crate::tables::exist()).then(|| crate::tables::follow(uses));
        let uses = followed.as_deref().unwrap_or(uses);
        // SAFETY: the stream is valid, and `queue` gives none that is capturing.
        unsafe {
            if !first.is_only_device {
                match peers::admit(self.symbol, self.resolve(stream), uses) {
                    sys::SUCCESS => {}
                    status => return status,
                }
            }
            // The driver looks a copy's operands up even when it only captures the copy.
            let Some(queue) = self.queue(stream) else { return with_mapped(uses, enqueue) };
            match process::sole() {
                Some(active) => {
                    active.runtime.submit(queue, operation, uses, enqueue).unwrap_or_else(report::failure)
                }
                None => nest(process::watcher_of(queue.stream), uses, enqueue, &|active, inner| {
                    active.runtime.submit(queue, operation, uses, inner)
                }),
            }
        }
    }
}

/// Keeps `uses` mapped, in whichever heaps they are, while `call` runs. It must queue no work on them.
pub fn with_mapped(uses: &[Use], call: impl FnOnce() -> Status) -> Status {
    nest(None, uses, call, &|active, inner| active.runtime.with_mapped(uses, inner))
}

/// Whether any of `uses` may be in a runtime's heap.
pub fn names(active: &Active, uses: &[Use]) -> bool {
    uses.iter().any(|used| match used {
        Use::Buffer(start) | Use::Bytes(std::ops::Range { start, .. }) => {
            active.runtime.heap().contains(start)
        }
        _ => true,
    })
}

type Inner<'a> = &'a mut dyn FnMut() -> Status;
type Around<'a> = &'a dyn Fn(&Active, Inner) -> vramp_runtime::Result<Status>;

/// Runs `call` inside `around`, once for `own` and for each runtime that `uses` name. Every thread
/// nests them in device order, so no two can each hold what the other waits for.
fn nest(own: Option<&Active>, uses: &[Use], call: impl FnOnce() -> Status, around: Around) -> Status {
    fn descend(runtimes: &[&Active], call: Inner, around: Around) -> Status {
        let [active, rest @ ..] = runtimes else { return call() };
        around(active, &mut || descend(rest, call, around)).unwrap_or_else(report::failure)
    }
    let is_concerned =
        |active: &&Active| own.is_some_and(|own| own.device == active.device) || names(active, uses);
    let runtimes: SmallVec<[_; 4]> = process::all().iter().copied().filter(is_concerned).collect();
    let mut call = Some(call);
    descend(&runtimes, &mut || call.take().expect("a runtime makes its call once")(), around)
}
