//! A CPU device that counts calls and what they made, and fails the calls that it is told to.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;
use vramp_device::cpu::CpuDevice;
use vramp_device::{
    Addr, Device, Error, Event, Frame, Info, Kernel, Memory, Result, Stream, StreamInfo, Tier,
};

thread_local! {
    /// The device calls that this thread has made.
    pub static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// Each call that makes something, with the one that takes it back.
const PAIRS: [(&str, &str); 6] = [
    ("reserve", "unreserve"),
    ("create_frame", "destroy_frame"),
    ("map", "unmap"),
    ("create_mailbox", "destroy_mailbox"),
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

#[derive(Default)]
struct Ledger {
    fault: Option<Fault>,
    turn: u64,
    injected: u64,
    succeeded: BTreeMap<&'static str, u64>,
    refused: Vec<Error>,
}

pub struct Spy {
    pub cpu: CpuDevice,
    /// What it takes some ranges for, which kernels may then be unable to reach.
    pub kinds: Mutex<Vec<(Range<Addr>, Memory)>>,
    ledger: Mutex<Ledger>,
}

impl Spy {
    pub fn new(cpu: CpuDevice) -> Self {
        Spy { cpu, kinds: Mutex::default(), ledger: Mutex::default() }
    }

    pub fn set_fault(&self, fault: Option<Fault>) {
        let mut ledger = self.ledger.lock();
        (ledger.fault, ledger.turn) = (fault, 0);
    }

    /// How many calls were made to fail.
    pub fn injected(&self) -> u64 {
        self.ledger.lock().injected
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

    fn pass<T>(&self, call: &'static str, forward: impl FnOnce() -> Result<T>) -> Result<T> {
        CALLS.set(CALLS.get() + 1);
        let mut ledger = self.ledger.lock();
        if let Some(fault) = ledger.fault.clone().filter(|fault| fault.call == call) {
            ledger.turn += 1;
            if fault.turns.contains(&(ledger.turn - 1)) {
                ledger.injected += 1;
                let other = Error::Driver { call, code: 999, text: "injected".into() };
                return Err(if fault.as_out_of_memory { Error::OutOfMemory { call } } else { other });
            }
        }
        drop(ledger);
        let result = forward();
        match &result {
            Ok(_) => *self.ledger.lock().succeeded.entry(call).or_default() += 1,
            Err(Error::OutOfMemory { .. }) => {}
            Err(error) => self.ledger.lock().refused.push(error.clone()),
        }
        result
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
        Ok(self.kinds.lock().iter().find(|kind| kind.0.contains(&at)).map_or(Memory::Device, |kind| kind.1))
    }

    forward! {
        fn free_memory() -> u64;
        fn reserve(len: u64, align: u64) -> Addr;
        fn create_frame(tier: Tier, len: u64) -> Frame;
        fn create_mailbox(len: u64) -> Addr;
        fn create_stream() -> Stream;
        fn load(kernel: &'static Kernel) -> ();
    }

    forward! {
        unsafe fn unreserve(start: Addr, len: u64) -> ();
        unsafe fn destroy_frame(frame: Frame) -> ();
        unsafe fn map(start: Addr, frames: &[Frame], frame_len: u64) -> ();
        unsafe fn unmap(start: Addr, len: u64) -> ();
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
