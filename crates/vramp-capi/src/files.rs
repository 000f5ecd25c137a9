//! Open files, and moving their bytes to and from device memory.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use vramp_device::Addr;
use vramp_io::{Access, File};
use vramp_runtime::Part;

use crate::abi::*;
use crate::devices::{self, Device, Kind};
use crate::handles::Handles;
use crate::{Error, Result, alone, callbacks, host};

static OPEN: Handles<File> = Handles::new("file");

/// The parts that move any bytes. Another device's pager would not know that its buffer is in use.
///
/// # Safety
/// `parts` must be null, or the start of `count` parts.
unsafe fn checked(device: &Device, parts: *const RawPart, count: usize) -> Result<Vec<Part>> {
    // SAFETY: as the caller promises.
    let parts = unsafe { items(parts, count, "parts") }?;
    let check = |(index, &RawPart { address, offset, bytes }): (usize, &RawPart)| {
        let address = address as Addr;
        let fault = match devices::owner_of(address)? {
            _ if address == 0 => "has a NULL address",
            _ if address.checked_add(bytes).and(offset.checked_add(bytes)).is_none() => {
                "is too long for any file"
            }
            Some(owner) if owner.number != device.number => {
                "is in a buffer of another device; name that device"
            }
            _ => return Ok(Part { address, offset, bytes }),
        };
        Err(Error::invalid(format!("part {index} {fault}")))
    };
    parts.iter().enumerate().filter(|(_, part)| part.bytes > 0).map(check).collect()
}

exports! {
    /// Opens a file.
    fn vramp_file_open(path: *const c_char, access: c_int, file: *mut RawFile) {
        let (path, file) = (Path::new(OsStr::from_bytes(text(path, "path")?.to_bytes())), out(file, "file")?);
        let access = match access {
            VRAMP_FILE_READ => Access::Read,
            VRAMP_FILE_WRITE => Access::Write,
            VRAMP_FILE_CREATE => Access::Create,
            _ => return Err(Error::invalid(format!("{access} is no access; pass a VRAMP_FILE_ constant"))),
        };
        alone::mark_started();
        file.write(OPEN.add(File::open(path, access)?));
    }

    /// Gives a file's size.
    fn vramp_file_size(file: RawFile, bytes: *mut u64) {
        out(bytes, "bytes")?.write(OPEN.get(file)?.size());
    }

    /// Closes a file.
    fn vramp_file_close(file: RawFile) {
        OPEN.close(file)?;
    }

    /// Reads parts of a file into device memory.
    fn vramp_file_read(device: c_int, file: RawFile, parts: *const RawPart, count: usize, stream: RawStream) {
        let (file, device) = (OPEN.get(file)?, devices::get(device)?);
        let (parts, entered) = (checked(device, parts, count)?, device.enter(stream)?);
        let read = device.runtime.read_file(&file, &parts, entered.queue);
        // A task's body has no stream on the CPU back end, so its work must be done when it returns.
        if matches!(device.kind, Kind::Cpu { .. }) && callbacks::caller() != 0 {
            device.backend.synchronize(entered.queue.stream)?;
        }
        read?;
        parts.iter().for_each(|part| host::get().overwritten(part.address..part.address + part.bytes));
    }

    /// Writes device memory to parts of a file.
    fn vramp_file_write(device: c_int, file: RawFile, parts: *const RawPart, count: usize, stream: RawStream) {
        let (file, device) = (OPEN.get(file)?, devices::get(device)?);
        let (parts, entered) = (checked(device, parts, count)?, device.enter(stream)?);
        device.runtime.write_file(&file, &parts, entered.queue)?;
    }

    /// Makes a buffer whose home is a range of a file.
    fn vramp_file_map(device: c_int, file: RawFile, offset: u64, bytes: u64, buffer: *mut *mut c_void) {
        let (buffer, file) = (out(buffer, "buffer")?, OPEN.get(file)?);
        buffer.write(devices::get(device)?.runtime.map_file(&file, offset, bytes, 0)? as *mut c_void);
    }
}
