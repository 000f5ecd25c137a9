//! GPUDirect Storage, through cuFile.

#[cfg(test)]
mod against_header;
mod setup;
mod sys;

use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use sys::{Description, Descriptor, Library, Status};

use super::{CudaDevice, check, sys as driver};
use crate::storage::{Storage, StorageFile};
use crate::{Addr, Error, Result};

/// The started library. It is never closed: the program may use it too, and it closes itself at exit.
fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    let start = || {
        let library = Library::load()?;
        // SAFETY: the call takes nothing.
        match unsafe { (library.cuFileDriverOpen)() } {
            Status { code: sys::DRIVER_ALREADY_OPEN, .. } => Ok(library),
            status => checked("cuFileDriverOpen", status).map(|()| library),
        }
    };
    LIBRARY.get_or_init(start).as_ref().map_err(Error::clone)
}

fn failure(call: &'static str, code: i32) -> Error {
    Error::Driver { call, code, text: "see cufile.log".into() }
}

fn checked(call: &'static str, status: Status) -> Result<()> {
    if status.code == 0 { Ok(()) } else { Err(failure(call, status.code)) }
}

/// A transfer returns its length, or -1 for an error of the system's, or minus one of cuFile's codes.
fn moved(call: &'static str, result: isize) -> Result<u64> {
    match result {
        0.. => Ok(result as u64),
        -1 => Err(failure(call, std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO))),
        _ => Err(failure(call, result.unsigned_abs() as i32)),
    }
}

impl Storage for CudaDevice {
    fn is_set_up(&self) -> bool {
        setup::is_set_up()
    }

    unsafe fn attach(&self, file: BorrowedFd<'_>) -> Result<StorageFile> {
        let (_scope, mut handle) = (self.enter()?, null_mut());
        let mut description = Description {
            kind: sys::HANDLE_TYPE_FD,
            handle: Descriptor(file.as_raw_fd()),
            operations: null(),
        };
        // SAFETY: the call reads the description and writes its result.
        let status = unsafe { (library()?.cuFileHandleRegister)(&mut handle, &mut description) };
        checked("cuFileHandleRegister", status).map(|()| StorageFile(handle as usize))
    }

    unsafe fn detach(&self, file: StorageFile) {
        if let Ok(library) = library() {
            // SAFETY: the caller owns the handle.
            unsafe { (library.cuFileHandleDeregister)(file.0 as _) }
        }
    }

    fn allocate(&self, len: u64) -> Result<Addr> {
        let (_scope, mut block) = (self.enter()?, 0);
        // SAFETY: the call only writes its result.
        check("cuMemAlloc", unsafe { driver::cuMemAlloc_v2(&mut block, len) }).map(|()| block)
    }

    unsafe fn free(&self, block: Addr) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the block.
        check("cuMemFree", unsafe { driver::cuMemFree_v2(block) })
    }

    unsafe fn register(&self, buffer: Addr, len: u64) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the range is in a block of the caller's.
        checked("cuFileBufRegister", unsafe { (library()?.cuFileBufRegister)(buffer as _, len as usize, 0) })
    }

    unsafe fn deregister(&self, buffer: Addr) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the buffer.
        checked("cuFileBufDeregister", unsafe { (library()?.cuFileBufDeregister)(buffer as _) })
    }

    unsafe fn read(&self, file: StorageFile, buffer: Addr, len: u64, offset: u64) -> Result<u64> {
        let (_scope, read) = (self.enter()?, library()?.cuFileRead);
        // SAFETY: the file is attached, and the buffer is the caller's and long enough.
        moved("cuFileRead", unsafe { read(file.0 as _, buffer as _, len as usize, offset as i64, 0) })
    }

    unsafe fn write(&self, file: StorageFile, buffer: Addr, len: u64, offset: u64) -> Result<u64> {
        let (_scope, write) = (self.enter()?, library()?.cuFileWrite);
        // SAFETY: the file is attached, and the buffer is the caller's and long enough.
        moved("cuFileWrite", unsafe { write(file.0 as _, buffer as _, len as usize, offset as i64, 0) })
    }
}
