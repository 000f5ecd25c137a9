//! What the body of a device task is given.

use std::ffi::c_void;
use std::marker::PhantomData;

use crate::{Device, Error, ErrorKind, Result};

/// Where a task runs.
#[derive(Debug)]
pub struct Frame {
    pub(super) device: Device,
    pub(super) stream: *mut c_void,
}

impl Frame {
    /// The device. If it is a GPU, its context is current.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The `CUstream` to queue the work on. On the CPU back end it is null.
    pub fn stream(&self) -> *mut c_void {
        self.stream
    }

    /// Whether this is the CPU back end, where the body does the work itself, on slices.
    pub fn is_cpu(&self) -> bool {
        self.stream.is_null()
    }
}

/// Items in a device's memory, for the work that the body queues to read.
#[derive(Clone, Copy, Debug)]
pub struct DeviceSlice<'a, T> {
    pub(super) items: *mut [T],
    pub(super) is_cpu: bool,
    pub(super) body: PhantomData<&'a [T]>,
}

/// Items in a device's memory, for the work that the body queues to write.
#[derive(Debug)]
pub struct DeviceSliceMut<'a, T>(pub(super) DeviceSlice<'a, T>, pub(super) PhantomData<&'a mut [T]>);

impl<T> DeviceSlice<'_, T> {
    /// Their address, which may differ from task to task.
    pub fn as_ptr(&self) -> *const T {
        self.items.cast()
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The items themselves, on the CPU back end. On a GPU it is an error.
    pub fn as_slice(&self) -> Result<&[T]> {
        // SAFETY: they are plain memory, which no other task writes while the body runs.
        self.plain().map(|items| unsafe { &*items })
    }

    fn plain(&self) -> Result<*mut [T]> {
        let text = "a GPU's memory is no slice; launch a kernel on it, or use a host task";
        self.is_cpu.then_some(self.items).ok_or_else(|| Error::new(ErrorKind::Unavailable, text.into()))
    }
}

impl<T> DeviceSliceMut<'_, T> {
    /// Their address, which may differ from task to task.
    pub fn as_mut_ptr(&self) -> *mut T {
        self.0.items.cast()
    }

    /// The same, to read.
    pub fn as_ptr(&self) -> *const T {
        self.0.as_ptr()
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The items themselves, on the CPU back end. On a GPU it is an error.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: they are plain memory, which no other task or access names while the body runs.
        self.0.plain().map(|items| unsafe { &mut *items })
    }
}
