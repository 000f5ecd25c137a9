//! The program's callbacks, as the bodies and allocators that the scheduler takes.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use smallvec::SmallVec;
use vramp_device::Addr;
use vramp_runtime::tasks::{Frame, HostAllocator};

use crate::abi::RawStream;
use crate::task_abi::*;
use crate::{Error, Result, error, host};

const MOST_USER_BYTES: usize = 1 << 30;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
thread_local!(static CALLER: Cell<RawTasks> = const { Cell::new(0) });

/// The queue whose callback this thread is in, or 0.
#[inline]
pub fn caller() -> RawTasks {
    CALLER.get()
}

/// Has this thread stand in for one that is in a callback of `tasks`.
pub fn act_for(tasks: RawTasks) {
    CALLER.set(tasks);
}

/// Calls no more of the program's code, whose libraries are about to shut down.
pub fn stop() {
    IS_EXITING.store(true, SeqCst);
}

#[repr(C, align(16))]
#[derive(Clone, Copy)]
struct Chunk(MaybeUninit<[u8; 16]>);

/// A callback's pointer or the copy of its bytes, which is released when this is dropped.
pub struct User {
    tasks: RawTasks,
    pointer: *mut c_void,
    copy: SmallVec<[Chunk; 4]>,
    release: Release,
}

// SAFETY: the header says that callbacks run on other threads.
unsafe impl Send for User {}

impl User {
    /// # Safety
    /// `release` must suit `pointer`.
    pub unsafe fn new(tasks: RawTasks, pointer: *mut c_void, release: Release) -> User {
        User { tasks, pointer, copy: SmallVec::new(), release }
    }

    /// # Safety
    /// The pointer must be null, or the start of `bytes`.
    pub unsafe fn copy(&mut self, bytes: usize) -> Result<()> {
        if bytes > MOST_USER_BYTES || (bytes > 0 && self.pointer.is_null()) {
            let text = format!(
                "{bytes} bytes cannot be copied from `user`; check it, and `user_bytes`, up to 1 GiB"
            );
            return Err(Error::invalid(text));
        }
        self.copy.resize(bytes.div_ceil(size_of::<Chunk>()), Chunk(MaybeUninit::uninit()));
        // SAFETY: both sides hold that many bytes.
        unsafe { self.copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(self.pointer.cast(), bytes) };
        Ok(())
    }

    /// Runs the program's code, unless the process is exiting.
    fn call<T>(&mut self, callback: impl FnOnce(*mut c_void) -> T) -> Option<T> {
        let pointer = if self.copy.is_empty() { self.pointer } else { self.copy.as_mut_ptr().cast() };
        let (outer, was_guarded) = (CALLER.replace(self.tasks), host::get().set_guarded(false));
        let result = (!IS_EXITING.load(SeqCst)).then(|| callback(pointer));
        host::get().set_guarded(was_guarded);
        CALLER.set(outer);
        result
    }

    /// Runs a task's body. `devices` are the numbers of the queue's members.
    ///
    /// # Safety
    /// The body must suit the pointer.
    pub unsafe fn run(
        &mut self,
        body: unsafe extern "C" fn(*const RawFrame, *mut c_void) -> c_int,
        frame: &Frame<'_>,
        devices: &[c_int],
    ) -> std::result::Result<(), String> {
        const { assert!(size_of::<Addr>() == size_of::<*mut c_void>()) };
        let frame = RawFrame {
            addresses: frame.addresses.as_ptr().cast(),
            count: frame.addresses.len(),
            stream: frame.stream.map_or(0, |stream| stream.handle) as RawStream,
            device: frame.member.map_or(-1, |member| devices[member]),
        };
        error::forget_status();
        // SAFETY: as the caller promises, and the frame outlives the call.
        match self.call(|user| unsafe { body(&frame, user) }) {
            Some(0) => Ok(()),
            Some(status) => {
                Err(error::text_of(status).unwrap_or_else(|| format!("its body returned {status}")))
            }
            None => Err("the process is exiting".into()),
        }
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: it suits the pointer, which is not used again.
            self.call(|user| unsafe { release(user) });
        }
    }
}

/// A `vramp_allocator`.
pub struct Allocator {
    pub allocate: unsafe extern "C" fn(u64, *mut c_void) -> *mut c_void,
    pub deallocate: unsafe extern "C" fn(*mut c_void, u64, *mut c_void),
    pub user: User,
}

impl HostAllocator for Allocator {
    fn allocate(&mut self, bytes: u64) -> Option<Addr> {
        // SAFETY: the program gave the function with this pointer.
        self.user.call(|user| unsafe { (self.allocate)(bytes, user) } as Addr).filter(|&memory| memory != 0)
    }

    fn release(&mut self, memory: Addr, bytes: u64) {
        // SAFETY: likewise, and the memory came from `allocate`.
        self.user.call(|user| unsafe { (self.deallocate)(memory as *mut c_void, bytes, user) });
    }
}
