//! Host memory of the user's for temporary data.

use std::ffi::c_void;
use std::ops::DerefMut;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Pod;
use super::body::release;
use crate::c;

/// Supplies the host memory of [a temporary](super::Tasks::temporary_with), on one of vramp's threads.
pub trait HostAllocator<T: Pod>: Send + 'static {
    /// Such as a `Vec<T>`, or a slot of a pool.
    type Memory: DerefMut<Target = [T]> + Send;

    /// Gives at least `len` items. Anything less, or a panic, fails the task that needs them.
    fn allocate(&mut self, len: usize) -> Option<Self::Memory>;

    /// Takes memory back. By default it is dropped.
    fn deallocate(&mut self, memory: Self::Memory) {
        drop(memory);
    }
}

struct Lender<T: Pod, A: HostAllocator<T>> {
    allocator: A,
    len: usize,
    /// Each address that vramp has, and the box that it is borrowed from.
    lent: Vec<(*mut c_void, *mut A::Memory)>,
}

impl<T: Pod, A: HostAllocator<T>> Lender<T, A> {
    unsafe extern "C" fn allocate(_bytes: u64, user: *mut c_void) -> *mut c_void {
        // SAFETY: it is the pointer from `callbacks`, which vramp passes to one call at a time.
        let lender = unsafe { &mut *user.cast::<Self>() };
        let lend = || {
            let memory = Box::into_raw(Box::new(lender.allocator.allocate(lender.len)?));
            // SAFETY: the box is new, and nothing else touches it until `take_back`.
            let items: &mut [T] = unsafe { &mut *memory };
            let (address, is_enough) = (items.as_mut_ptr().cast(), items.len() >= lender.len);
            lender.lent.push((address, memory));
            if !is_enough {
                lender.take_back(address);
            }
            is_enough.then_some(address)
        };
        catch_unwind(AssertUnwindSafe(lend)).ok().flatten().unwrap_or_default()
    }

    unsafe extern "C" fn deallocate(address: *mut c_void, _bytes: u64, user: *mut c_void) {
        // SAFETY: as in `allocate`.
        _ = catch_unwind(AssertUnwindSafe(|| unsafe { &mut *user.cast::<Self>() }.take_back(address)));
    }

    fn take_back(&mut self, address: *mut c_void) {
        if let Some(at) = self.lent.iter().rposition(|lent| lent.0 == address) {
            // SAFETY: the box is from `allocate`, and is no longer listed or borrowed.
            self.allocator.deallocate(*unsafe { Box::from_raw(self.lent.swap_remove(at).1) });
        }
    }
}

/// Callbacks that own `allocator`, for data of `len` items.
pub(super) fn callbacks<T: Pod, A: HostAllocator<T>>(allocator: A, len: usize) -> c::RawAllocator {
    unsafe extern "C" fn free<L>(user: *mut c_void) {
        let mut lender = user.cast::<L>();
        // SAFETY: a box has the layout of its pointer, and this is the last call.
        unsafe { release::<Box<L>>((&raw mut lender).cast()) }
    }
    c::RawAllocator {
        allocate: Some(Lender::<T, A>::allocate),
        deallocate: Some(Lender::<T, A>::deallocate),
        user: Box::into_raw(Box::new(Lender { allocator, len, lent: Vec::new() })).cast(),
        release: Some(free::<Lender<T, A>>),
    }
}
