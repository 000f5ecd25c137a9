//! The data that tasks name.

use std::ffi::{c_char, c_void};

use vramp_device::Addr;
use vramp_runtime::tasks::{DataId, Home};

use crate::abi::{name_or_unnamed, null, out, sized};
use crate::callbacks::{Allocator, User};
use crate::task_abi::{RawAllocator, RawData, RawTasks};
use crate::{Result, queues};

/// # Safety
/// The arguments must be as `vramp.h` says.
unsafe fn create(
    tasks: RawTasks,
    name: *const c_char,
    bytes: u64,
    home: Home,
    data: *mut RawData,
) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        out(data, "data")?.write(queues::get(tasks)?.tasks.create(&name_or_unnamed(name), bytes, home)?.0)
    };
    Ok(())
}

exports! {
    /// Makes temporary data.
    fn vramp_data_create(tasks: RawTasks, name: *const c_char, bytes: u64, data: *mut RawData) {
        create(tasks, name, bytes, Home::Temporary, data)?;
    }

    /// Makes data whose home is the caller's memory.
    fn vramp_data_register(tasks: RawTasks, name: *const c_char, bytes: u64, memory: *mut c_void, data: *mut RawData) {
        let home = match (bytes, memory as Addr) {
            (0, _) => Home::Temporary,
            (_, 0) => return Err(null("memory")),
            (_, memory) => Home::Registered(memory),
        };
        create(tasks, name, bytes, home, data)?;
    }

    /// Makes temporary data whose host memory comes from callbacks.
    fn vramp_data_create_with(tasks: RawTasks, name: *const c_char, bytes: u64, allocator: *const RawAllocator, size: usize, data: *mut RawData) {
        let (given, known) = sized(allocator, size, "allocator")?;
        let user = User::new(tasks, given.user, given.release);
        known?;
        let allocate = given.allocate.ok_or_else(|| null("allocate"))?;
        let deallocate = given.deallocate.ok_or_else(|| null("deallocate"))?;
        create(tasks, name, bytes, Home::Callbacks(Box::new(Allocator { allocate, deallocate, user })), data)?;
    }

    /// Has data copied to host memory.
    fn vramp_data_push(tasks: RawTasks, data: RawData) {
        queues::get(tasks)?.tasks.push(DataId(data))?;
    }

    /// Waits until data is in host memory.
    fn vramp_data_fetch(tasks: RawTasks, data: RawData, memory: *mut *const c_void) {
        out(memory, "memory")?.write(queues::get(tasks)?.tasks.fetch(DataId(data))? as *const c_void);
    }

    /// Destroys data.
    fn vramp_data_destroy(tasks: RawTasks, data: RawData) {
        queues::get(tasks)?.tasks.destroy(DataId(data))?;
    }
}
