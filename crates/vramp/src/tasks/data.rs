//! Typed data, whose copies vramp keeps.

use std::ffi::c_char;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, mpsc};

use super::queue::{Orphan, Queue};
use super::{HostAllocator, HostTask, Pod, Read, Tasks, Write, allocator};
use crate::{Error, ErrorKind, Result, c, c_string, check, get};

/// An array that tasks read and write. Clones are the same data, which is freed after the tasks so far
/// when the last is dropped. If it came from a `Vec`, that drop waits for them.
#[derive(Clone)]
pub struct Data<T: Pod> {
    pub(super) handle: Arc<Handle>,
    items: PhantomData<fn(T) -> T>,
}

pub struct Handle {
    pub(super) queue: Arc<Queue>,
    /// It is 0 once it has been destroyed.
    pub(super) raw: c::RawData,
    pub(super) name: Box<str>,
    len: usize,
    /// The `Vec` that it came from.
    home: Option<Box<dyn std::any::Any + Send + Sync>>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.raw != 0 {
            let _memory = self.home.take().map(|home| home as Box<dyn Send>);
            self.queue.discard(Orphan { destroy: c::vramp_data_destroy, raw: self.raw, _memory });
        }
    }
}

impl Tasks {
    fn make<T: Pod>(
        &self,
        name: &str,
        len: usize,
        create: impl FnOnce(*const c_char, u64, *mut c::RawData) -> c::Status,
    ) -> Result<Handle> {
        const { assert!(align_of::<T>() <= 256, "data is aligned to at most 256 bytes") };
        let too_long = |_| Error::invalid(format!("{len} items are too many for `{name}`; check its length"));
        let (bytes, c_name) =
            (std::alloc::Layout::array::<T>(len).map_err(too_long)?.size(), c_string(name.as_ref())?);
        self.0.sweep();
        // SAFETY: each of the calls writes its result.
        let raw = unsafe { get(|data| create(c_name.as_ptr(), bytes as u64, data)) }?;
        Ok(Handle { queue: self.0.clone(), raw, name: name.into(), len, home: None })
    }

    /// Makes data whose value and home are `items`. [`Data::into_vec`] gives them back.
    pub fn register<T: Pod + Send + Sync>(&self, name: &str, mut items: Vec<T>) -> Result<Data<T>> {
        let (len, memory) = (items.len(), items.as_mut_ptr().cast());
        // SAFETY: the memory has that size, and stays untouched until the data has been destroyed.
        let register =
            |name, bytes, data| unsafe { c::vramp_data_register(self.0.raw, name, bytes, memory, data) };
        let mut handle = self.make::<T>(name, len, register)?;
        handle.home = Some(Box::new(items));
        Ok(Data::of(handle))
    }

    /// Makes `len` items that a task must write before any reads them. They take no memory until then,
    /// and host memory only while they need it.
    pub fn temporary<T: Pod>(&self, name: &str, len: usize) -> Result<Data<T>> {
        // SAFETY: the name is a C string.
        let create = |name, bytes, data| unsafe { c::vramp_data_create(self.0.raw, name, bytes, data) };
        self.make::<T>(name, len, create).map(Data::of)
    }

    /// Makes a temporary whose host memory, whenever it needs any, comes from `allocator`.
    pub fn temporary_with<T: Pod>(
        &self,
        name: &str,
        len: usize,
        allocator: impl HostAllocator<T>,
    ) -> Result<Data<T>> {
        // SAFETY: the name is a C string, and the callbacks suit their pointer.
        let create = |name, bytes, data| unsafe {
            c::vramp_data_create_with(
                self.0.raw,
                name,
                bytes,
                &allocator::callbacks(allocator, len),
                size_of::<c::RawAllocator>(),
                data,
            )
        };
        self.make::<T>(name, len, create).map(Data::of)
    }

    /// Makes data with no contents, which only orders the tasks that name it.
    pub fn token(&self, name: &str) -> Result<Data<()>> {
        self.temporary(name, 0)
    }
}

impl<T: Pod> Data<T> {
    fn of(handle: Handle) -> Data<T> {
        Data { handle: Arc::new(handle), items: PhantomData }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.handle.len
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// For a task that reads it.
    pub fn read(&self) -> Read<'_, T> {
        Read(self)
    }

    /// For a task that writes all of it, and finds arbitrary contents.
    pub fn write(&self) -> Write<'_, T> {
        Write(self, c::VRAMP_WRITE)
    }

    /// For a task that changes it.
    pub fn read_write(&self) -> Write<'_, T> {
        Write(self, c::VRAMP_READ_WRITE)
    }

    /// Has it copied to host memory after the tasks so far. It does not wait.
    pub fn push(&self) -> Result<()> {
        // SAFETY: the call takes plain numbers.
        check(unsafe { c::vramp_data_push(self.handle.queue.raw, self.handle.raw) })
    }
}

impl<T: Pod + Send + Sync> Data<T> {
    /// Copies its value after the tasks so far, in a host task. It waits for this data alone.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let Handle { queue, raw, name, .. } = &*self.handle;
        // SAFETY: the call only writes its result.
        unsafe { get(|memory| c::vramp_data_fetch(queue.raw, *raw, memory)) }?;
        // Only within a task is the memory safe from the tasks that other threads submit.
        let (sender, receiver) = mpsc::channel();
        HostTask { queue, name: "to_vec" }.run(self.read(), move |items| {
            _ = sender.send(items.to_vec());
            Ok(())
        })?;
        let lost = |_| {
            Error::new(ErrorKind::Task, format!("`{name}` could not be read; Tasks::wait gives the cause"))
        };
        receiver.recv().map_err(lost)
    }

    /// Gives its value after the tasks so far: in the `Vec` that it came from, if no clone or scope
    /// shares it, or else as a copy.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        let Some(handle) = Arc::get_mut(&mut self.handle).filter(|handle| handle.home.is_some()) else {
            return self.to_vec();
        };
        let outcome = handle.queue.destroy(c::vramp_data_destroy, handle.raw)?;
        handle.raw = 0;
        outcome
            .map(|()| *handle.home.take().and_then(|home| home.downcast().ok()).expect("it came from a Vec"))
    }
}

impl<T: Pod> fmt::Debug for Data<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Data").field("name", &self.handle.name).field("len", &self.len()).finish()
    }
}
