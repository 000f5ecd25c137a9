//! One small trait over a GPU's driver, and its back ends. They translate; they hold no policy.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.

// First, for its macro.
#[macro_use]
mod library;

mod backend;
pub mod cpu;
pub mod cuda;
mod error;
pub mod graphs;
pub mod hash;
pub mod hip;
pub mod reduce;
pub mod storage;
pub mod strided;
mod topology;

pub use backend::Backend;
pub use error::{Error, Result};

/// An address that a device's kernels and copies can use.
pub type Addr = u64;

/// Where a frame's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// On the device.
    Vram,
    /// In pinned host memory, which the device reaches over its link.
    Host,
}

/// What kind of memory an address is in, as one device sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Its kernels reach it, and the host may not: its own memory, or a peer's that is open to it.
    Device,
    /// Another device's, which only copies reach.
    OtherDevice,
    /// Host memory that its kernels reach.
    Pinned,
    /// Host memory that only copies reach.
    Pageable,
    /// Both reach it, wherever the driver has put it.
    Managed,
}

/// A block of physical memory, which has no address until it is mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(pub u64);

/// What another process needs to open shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Key(pub [u64; 8]);

/// A queue of work that runs in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream {
    /// The back end's handle.
    pub handle: usize,
    /// The context that the stream belongs to, or 0 if there is none or it is not known.
    pub context: usize,
}

/// How a stream is ordered against others without being asked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// Against none.
    Independent,
    /// Against its context's legacy stream.
    Blocking,
    /// Against every blocking stream of its context.
    Legacy,
}

/// What does not change about a stream.
#[derive(Clone, Copy, Debug)]
pub struct StreamInfo {
    /// Its context.
    pub context: usize,
    /// Its implicit order.
    pub ordering: Ordering,
}

/// A point in a stream that the host can ask about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub usize);

/// What does not change about a device.
#[derive(Clone, Debug)]
pub struct Info {
    /// `"cuda"`, `"hip"` or `"cpu"`.
    pub backend: &'static str,
    /// The product's name.
    pub name: String,
    /// All of its memory, in bytes.
    pub total_memory: u64,
    /// Frames and mappings are multiples of this many bytes, a power of two.
    pub granularity: u64,
}

/// The threads in each block of a kernel's grid.
pub const BLOCK_THREADS: u32 = 256;

/// A kernel in the form that each back end runs. Every parameter is one 64-bit word.
pub struct Kernel {
    /// The entry point's name.
    pub name: &'static str,
    /// Its CUDA C, in pieces. HIP compiles this.
    pub source: &'static [&'static str],
    /// The same, compiled for NVIDIA GPUs.
    pub ptx: &'static str,
    /// The CPU form, which does the whole grid's work.
    pub cpu: unsafe fn(args: &[u64]),
}

/// A device with virtual memory and streams. Any thread may call any method.
///
/// A handle is valid from the call that made it until the call that destroys it. The `unsafe`
/// methods require valid handles, on top of what each one states.
#[allow(clippy::missing_safety_doc)]
pub trait Device: Send + Sync {
    /// Describes the device.
    fn info(&self) -> &Info;
    /// The bytes of VRAM that no process holds.
    fn free_memory(&self) -> Result<u64>;
    /// Its way to move bytes between files and VRAM without host memory, if the back end knows one.
    fn storage(&self) -> Option<&dyn storage::Storage> {
        None
    }
    /// Its graphs, if the back end has any.
    fn graphs(&self) -> Option<&dyn graphs::Graphs> {
        None
    }
    /// The kind of memory at an address that is mapped.
    fn memory_at(&self, _at: Addr) -> Result<Memory> {
        Ok(Memory::Device)
    }

    /// Reserves `len` addresses that start at a multiple of `align`. Touching them faults.
    fn reserve(&self, len: u64, align: u64) -> Result<Addr>;
    /// Returns a whole reservation, in which nothing is mapped.
    unsafe fn unreserve(&self, start: Addr, len: u64) -> Result<()>;
    /// Whether host frames can be mapped. If not, each one's handle is an address at which the host, copies
    /// and kernels all reach it.
    fn maps_host_frames(&self) -> bool {
        true
    }
    /// Takes `len` bytes of physical memory, with undefined contents.
    fn create_frame(&self, tier: Tier, len: u64) -> Result<Frame>;
    /// Returns a frame that is mapped nowhere.
    unsafe fn destroy_frame(&self, frame: Frame) -> Result<()>;
    /// A descriptor through which another process can map a VRAM frame.
    unsafe fn export_frame(&self, _frame: Frame) -> Result<std::os::fd::OwnedFd> {
        Err(Error::Unavailable(format!("the {} back end cannot share memory", self.info().backend)))
    }
    /// Maps whole frames of `frame_len` bytes side by side from `start`, all or none. The range
    /// must be reserved and unmapped. A frame may be mapped at several addresses.
    unsafe fn map(&self, start: Addr, frames: &[Frame], frame_len: u64) -> Result<()>;
    /// Unmaps whole, adjacent mappings at once. Only HIP may wait for streams meanwhile.
    unsafe fn unmap(&self, start: Addr, len: u64) -> Result<()>;
    /// Lets the host use a whole mapping of a host frame, at the same address, until it is unmapped.
    unsafe fn open_to_host(&self, _start: Addr, _len: u64) -> Result<()> {
        Ok(())
    }
    /// Pins memory of the program's, so that copies of it are fast and do not block.
    unsafe fn pin_host(&self, _start: Addr, _len: u64) -> Result<()> {
        Ok(())
    }
    /// Undoes that, once no copy of it is running.
    unsafe fn unpin_host(&self, _start: Addr) -> Result<()> {
        Ok(())
    }
    /// Takes VRAM, for as long as the process lives, that others on this machine can open by the key.
    fn create_shared(&self, _len: u64) -> Result<(Addr, Key)> {
        Err(Error::Unavailable(format!("the {} back end cannot share memory", self.info().backend)))
    }
    /// Opens all `len` bytes of what another process has shared, likewise for good.
    fn open_shared(&self, _key: &Key, _len: u64) -> Result<Addr> {
        Err(Error::Unavailable(format!("the {} back end cannot share memory", self.info().backend)))
    }
    /// Takes a little memory that both the host and kernels can use at the address returned.
    fn create_mailbox(&self, len: u64) -> Result<Addr>;
    /// Returns a mailbox that no work uses.
    unsafe fn destroy_mailbox(&self, start: Addr, len: u64) -> Result<()>;

    /// Makes a stream that is ordered against no other.
    fn create_stream(&self) -> Result<Stream>;
    /// Makes such a stream for the program's own work, which gives way to that of the others.
    fn create_work_stream(&self) -> Result<Stream> {
        self.create_stream()
    }
    /// Makes this the device that the calling thread's own driver calls go to.
    fn make_current(&self) -> Result<()> {
        Ok(())
    }
    /// Destroys a stream. Its queued work still runs.
    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()>;
    /// Describes a stream, which need not have come from `create_stream`.
    unsafe fn describe_stream(&self, stream: Stream) -> Result<StreamInfo>;
    /// Waits as long as the stream's queued work takes. Callers reuse that work's memory even after an
    /// error, so no failure on the way may stop it from waiting.
    unsafe fn synchronize(&self, stream: Stream) -> Result<()>;
    /// Waits for the program's default streams, if the back end has any, unless that would end a capture.
    fn await_default_streams(&self) -> Result<()> {
        Ok(())
    }
    /// Waits for all work that the program has queued by itself, and ends no capture.
    fn await_unseen_work(&self) -> Result<()> {
        Ok(())
    }
    /// Makes an event that can be recorded on `stream`, and on others of its context.
    unsafe fn create_event(&self, stream: Stream) -> Result<Event>;
    /// Makes an event like `create_event` that also notes when it completes.
    unsafe fn create_timer(&self, stream: Stream) -> Result<Event>;
    /// The nanoseconds from one complete timer to another of its context, below 0 if `to` was first.
    unsafe fn elapsed(&self, from: Event, to: Event) -> Result<i64>;
    /// Destroys an event, complete or not.
    unsafe fn destroy_event(&self, event: Event) -> Result<()>;
    /// Makes `event` stand for all the work queued on `stream` so far.
    unsafe fn record(&self, event: Event, stream: Stream) -> Result<()>;
    /// Makes the later work on `stream` wait for the work that `event` now stands for.
    unsafe fn wait(&self, stream: Stream, event: Event) -> Result<()>;
    /// Whether the work that `event` stands for has finished. It never blocks.
    unsafe fn is_complete(&self, event: Event) -> Result<bool>;

    /// Queues a copy between two disjoint ranges, which must stay mapped until it has run.
    unsafe fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()>;
    /// Writes `bytes` to mapped memory after the stream's queued work, and waits until it is done.
    unsafe fn upload(&self, to: Addr, bytes: &[u8], stream: Stream) -> Result<()>;
    /// Reads mapped memory into `bytes` after the stream's queued work, and waits until it is done.
    unsafe fn download(&self, bytes: &mut [u8], from: Addr, stream: Stream) -> Result<()>;
    /// Loads a kernel ahead of its first launch, since loading may wait for running work.
    fn load(&self, kernel: &'static Kernel) -> Result<()>;
    /// Queues a kernel on a grid of `blocks` blocks. The arguments must be what the kernel expects.
    unsafe fn launch(&self, kernel: &'static Kernel, blocks: u32, args: &[u64], stream: Stream)
    -> Result<()>;
}
