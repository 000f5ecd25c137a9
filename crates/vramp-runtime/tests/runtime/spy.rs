//! A CPU device that counts calls and what they made, and fails the calls that it is told to.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use vramp_device::cpu::CpuDevice;
use vramp_device::{
    Addr, Device, Error, Event, Frame, Info, Kernel, Memory, Result, Stream, StreamInfo, Tier,
};

use crate::host::watched_by;

thread_local! {
    /// The device calls that this thread has made.
    pub static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// Each call that makes something, with the one that takes it back.
const PAIRS: [(&str, &str); 7] = [
    ("reserve", "unreserve"),
    ("create_frame", "destroy_frame"),
    ("map", "unmap"),
    ("create_mailbox", "destroy_mailbox"),
    ("pin_host", "unpin_host"),
    ("create_stream", "destroy_stream"),
    ("create_event", "destroy_event"),
];

/// Which calls of one kind fail, counted from when the fault is set.
#[derive(Clone, Debug)]
pub struct Fault {
    pub call: &'static str,
    pub turns: Range<u64>,
    pub as_out_of_memory: bool,
}

/// A call, and the chain of callers that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub call: &'static str,
    /// Return addresses, counted from a function of this program so that they are the same in each run.
    callers: [i32; 9],
}

impl Site {
    #[inline(never)]
    fn here(call: &'static str) -> Site {
        let mut callers = [std::ptr::null_mut(); 9];
        // SAFETY: there is room for that many addresses.
        unsafe { libc::backtrace(callers.as_mut_ptr(), callers.len() as i32) };
        let offset = |at: *mut _| i32::try_from(at as isize - Site::here as *const () as isize).unwrap_or(0);
        Site { call, callers: callers.map(offset) }
    }
}

#[derive(Default)]
struct Ledger {
    /// Where calls count towards the fault, until it has struck.
    site: Option<Site>,
    census: BTreeMap<Site, u64>,
    is_counting: bool,
    failed: Vec<&'static str>,
    fault: Option<Fault>,
    turn: u64,
    succeeded: BTreeMap<&'static str, u64>,
    refused: Vec<Error>,
}

pub struct Spy {
    pub cpu: CpuDevice,
    /// What it takes some ranges for, which kernels may then be unable to reach.
    pub kinds: Mutex<Vec<(Range<Addr>, Memory)>>,
    /// The anonymous mappings of the threads that it watches.
    pub anonymous: Mutex<Vec<usize>>,
    ledger: Mutex<Ledger>,
}

impl Spy {
    pub fn new(cpu: CpuDevice) -> Self {
        Spy { cpu, kinds: Mutex::default(), anonymous: Mutex::default(), ledger: Mutex::default() }
    }

    pub fn set_fault(&self, fault: Option<Fault>) {
        let mut ledger = self.ledger.lock();
        (ledger.fault, ledger.site, ledger.turn, ledger.is_counting) = (fault, None, 0, false);
    }

    /// Sets a fault that begins at one site. If it lasts, it spreads to the others.
    pub fn set_fault_at(&self, site: Site, fault: Fault) {
        self.set_fault(Some(fault));
        self.ledger.lock().site = Some(site);
    }

    /// Counts the calls of each site, until a fault is set or taken away.
    pub fn take_census(&self) {
        self.ledger.lock().is_counting = true;
    }

    pub fn census(&self) -> BTreeMap<Site, u64> {
        self.ledger.lock().census.clone()
    }

    /// Runs `body`, and sees the threads that it starts and the memory that they map too.
    pub fn watch<T>(self: &Arc<Self>, body: impl FnOnce() -> T) -> T {
        watched_by(Some(self), body)
    }

    /// How many of those threads are running.
    pub fn threads(&self) -> i64 {
        self.count("pthread_create") as i64 - self.count("pthread_exit") as i64
    }

    /// Counts a call that has succeeded.
    pub fn note(&self, call: &'static str) {
        *self.ledger.lock().succeeded.entry(call).or_default() += 1;
    }

    /// The leaks, but for those that the driver refused to take back.
    pub fn unexcused_leaks(&self) -> Vec<&'static str> {
        let mut leaks = self.leaks();
        leaks.extend(self.anonymous.lock().iter().map(|_| "mmap"));
        // A failed unmap is tried again.
        for undo in self.ledger.lock().failed.iter().filter(|&&call| call != "unmap") {
            let index = leaks.iter().position(|make| PAIRS.contains(&(make, undo)));
            index.into_iter().for_each(|index| _ = leaks.remove(index));
        }
        leaks
    }

    /// How many calls were made to fail.
    pub fn injected(&self) -> u64 {
        self.ledger.lock().failed.len() as u64
    }

    /// How many calls of one kind have succeeded.
    pub fn count(&self, call: &str) -> u64 {
        self.ledger.lock().succeeded.get(call).copied().unwrap_or(0)
    }

    /// The call that made each thing that is still there.
    pub fn leaks(&self) -> Vec<&'static str> {
        let ledger = self.ledger.lock();
        let count = |call| ledger.succeeded.get(call).copied().unwrap_or(0);
        PAIRS.iter().flat_map(|&(make, undo)| vec![make; (count(make) - count(undo)) as usize]).collect()
    }

    /// The calls that the CPU device itself took for mistakes.
    pub fn refused(&self) -> Vec<Error> {
        self.ledger.lock().refused.clone()
    }

    /// The error with which a call is to fail, if it is.
    #[inline(never)]
    fn judge(&self, call: &'static str) -> Option<Error> {
        let ledger = &mut *self.ledger.lock();
        let fault = ledger.fault.clone().filter(|fault| fault.call == call);
        let here =
            (ledger.is_counting || (fault.is_some() && ledger.site.is_some())).then(|| Site::here(call));
        if let Some(site) = here.filter(|_| ledger.is_counting) {
            *ledger.census.entry(site).or_default() += 1;
        }
        let fault = fault.filter(|_| here == ledger.site)?;
        ledger.turn += 1;
        fault.turns.contains(&(ledger.turn - 1)).then(|| {
            ledger.site = None;
            ledger.failed.push(call);
            let other = Error::Driver { call, code: 999, text: "injected".into() };
            if fault.as_out_of_memory { Error::OutOfMemory { call } } else { other }
        })
    }

    pub fn pass<T>(&self, call: &'static str, forward: impl FnOnce() -> Result<T>) -> Result<T> {
        CALLS.set(CALLS.get() + 1);
        let failure = self.judge(call);
        // A driver's wait fails only once its work has stopped.
        if let Some(error) = failure.clone().filter(|_| call != "synchronize") {
            return Err(error);
        }
        let result = watched_by(None, forward);
        match &result {
            Ok(_) => self.note(call),
            Err(Error::OutOfMemory { .. }) => {}
            Err(error) => self.ledger.lock().refused.push(error.clone()),
        }
        failure.map_or(result, Err)
    }
}

macro_rules! forward {
    ($(fn $call:ident($($arg:ident: $type:ty),*) -> $value:ty;)*) => {$(
        fn $call(&self, $($arg: $type),*) -> Result<$value> {
            self.pass(stringify!($call), || self.cpu.$call($($arg),*))
        }
    )*};
    ($(unsafe fn $call:ident($($arg:ident: $type:ty),*) -> $value:ty;)*) => {$(
        unsafe fn $call(&self, $($arg: $type),*) -> Result<$value> {
            // SAFETY: the caller's promises are passed on unchanged.
            self.pass(stringify!($call), || unsafe { Device::$call(&self.cpu, $($arg),*) })
        }
    )*};
}

impl Device for Spy {
    fn info(&self) -> &Info {
        self.cpu.info()
    }

    fn memory_at(&self, at: Addr) -> Result<Memory> {
        let kind = self.kinds.lock().iter().find(|kind| kind.0.contains(&at)).map(|kind| kind.1);
        self.pass("memory_at", || Ok(kind.unwrap_or(Memory::Device)))
    }

    forward! {
        fn free_memory() -> u64;
        fn reserve(len: u64, align: u64) -> Addr;
        fn create_frame(tier: Tier, len: u64) -> Frame;
        fn create_mailbox(len: u64) -> Addr;
        fn create_stream() -> Stream;
        fn make_current() -> ();
        fn load(kernel: &'static Kernel) -> ();
    }

    forward! {
        unsafe fn unreserve(start: Addr, len: u64) -> ();
        unsafe fn destroy_frame(frame: Frame) -> ();
        unsafe fn map(start: Addr, frames: &[Frame], frame_len: u64) -> ();
        unsafe fn unmap(start: Addr, len: u64) -> ();
        unsafe fn open_to_host(start: Addr, len: u64) -> ();
        unsafe fn pin_host(start: Addr, len: u64) -> ();
        unsafe fn unpin_host(start: Addr) -> ();
        unsafe fn destroy_mailbox(start: Addr, len: u64) -> ();
        unsafe fn destroy_stream(stream: Stream) -> ();
        unsafe fn describe_stream(stream: Stream) -> StreamInfo;
        unsafe fn synchronize(stream: Stream) -> ();
        unsafe fn create_event(stream: Stream) -> Event;
        unsafe fn create_timer(stream: Stream) -> Event;
        unsafe fn elapsed(from: Event, to: Event) -> i64;
        unsafe fn destroy_event(event: Event) -> ();
        unsafe fn record(event: Event, stream: Stream) -> ();
        unsafe fn wait(stream: Stream, event: Event) -> ();
        unsafe fn is_complete(event: Event) -> bool;
        unsafe fn copy(to: Addr, from: Addr, len: u64, stream: Stream) -> ();
        unsafe fn upload(to: Addr, bytes: &[u8], stream: Stream) -> ();
        unsafe fn download(bytes: &mut [u8], from: Addr, stream: Stream) -> ();
        unsafe fn launch(kernel: &'static Kernel, blocks: u32, args: &[u64], stream: Stream) -> ();
    }
}
