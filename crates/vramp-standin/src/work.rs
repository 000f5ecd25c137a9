//! What a stream or a graph can be asked to do, and how each kind of work runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use vramp_device::Addr;

use crate::abi::Memset;
use crate::copy::Transfer;
use crate::driver::PATIENCE;
use crate::export::IS_STREAM;
use crate::graph::Condition;
use crate::kernel::Launch;

/// A host function, or a kernel whose argument is the address of its packed parameters.
pub type HostFunction = unsafe extern "C" fn(usize);

#[derive(Clone)]
pub enum Work {
    Kernel(Arc<Launch>),
    Copy(Box<Transfer>),
    Memset(Memset),
    Host(HostFunction, usize),
    Graph(Arc<[Work]>),
    Conditional(Condition, Arc<[Work]>),
    Memory { at: Addr, frees: bool },
    WriteWord { at: Addr, value: u32 },
    WaitWord { at: Addr, value: u32, passes: fn(u32, u32) -> bool },
}

fn word(at: Addr) -> &'static AtomicU32 {
    // SAFETY: the address was aligned and mapped at submission. If it is gone, the fault is the point.
    unsafe { AtomicU32::from_ptr(at as *mut u32) }
}

impl Work {
    /// Runs on a stream's thread.
    pub fn run(&self) {
        IS_STREAM.set(true);
        match *self {
            Work::Kernel(ref launch) => launch.run(),
            Work::Copy(ref transfer) => transfer.run(),
            Work::Memset(ref memset) => memset.run(),
            // SAFETY: the program passed the function and its argument together.
            Work::Host(function, data) => unsafe { function(data) },
            Work::Graph(ref work) => work.iter().for_each(Work::run),
            Work::Conditional(condition, ref bodies) => condition.run(bodies),
            // A graph allocates and frees when it is launched.
            Work::Memory { .. } => {}
            Work::WriteWord { at, value } => word(at).store(value, Ordering::SeqCst),
            Work::WaitWord { at, value, passes } => {
                let start = Instant::now();
                while !passes(word(at).load(Ordering::SeqCst), value) {
                    assert!(start.elapsed() < PATIENCE, "stand-in: the word at {at:#x} never changed");
                    std::thread::sleep(Duration::from_micros(100));
                }
            }
        }
    }
}
