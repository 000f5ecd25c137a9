//! Files, and moving their bytes to and from buffers.

use std::ffi::c_int;
use std::path::Path;

use crate::{Buffer, Result, Stream, c, c_string, check, get};

/// An open file. Reads fail, and name it, if another writer changes it.
///
/// ```
/// # vramp::configure("backend", "cpu")?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("words");
/// use vramp::{Device, File, Part};
///
/// std::fs::write(&path, "paged memory")?;
/// let mut buffer = Device::new(0)?.default_stream().alloc(6)?;
/// File::open(&path)?.read(&mut buffer, &[Part { buffer_offset: 0, file_offset: 6, bytes: 6 }])?;
///
/// File::create(&path)?.write(&buffer, &[Part { buffer_offset: 0, file_offset: 0, bytes: 4 }])?;
/// assert_eq!(std::fs::read(&path)?, b"memo");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct File(c::RawFile);

/// Bytes of a file and their place in a buffer, at any alignment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// Where they start in the buffer.
    pub buffer_offset: u64,
    /// Where they start in the file.
    pub file_offset: u64,
    /// How many there are.
    pub bytes: u64,
}

type Transfer = unsafe extern "C" fn(c_int, c::RawFile, *const c::RawPart, usize, c::RawStream) -> c::Status;

impl File {
    /// Opens an existing file to read.
    pub fn open(path: impl AsRef<Path>) -> Result<File> {
        File::with_access(path.as_ref(), c::VRAMP_FILE_READ)
    }

    /// Opens an existing file to read and write.
    pub fn open_writable(path: impl AsRef<Path>) -> Result<File> {
        File::with_access(path.as_ref(), c::VRAMP_FILE_WRITE)
    }

    /// Makes or empties a file, to read and write.
    pub fn create(path: impl AsRef<Path>) -> Result<File> {
        File::with_access(path.as_ref(), c::VRAMP_FILE_CREATE)
    }

    fn with_access(path: &Path, access: c_int) -> Result<File> {
        let path = c_string(path.as_os_str())?;
        // SAFETY: the path is a C string, and the call writes its result.
        unsafe { get(|file| c::vramp_file_open(path.as_ptr(), access, file)) }.map(File)
    }

    /// Its size in bytes.
    pub fn size(&self) -> Result<u64> {
        // SAFETY: the call only writes its result.
        unsafe { get(|bytes| c::vramp_file_size(self.0, bytes)) }
    }

    /// Reads `parts` into a buffer, in the order of its stream. It waits for the file.
    pub fn read(&self, buffer: &mut Buffer, parts: &[Part]) -> Result<()> {
        self.transfer(c::vramp_file_read, buffer, parts)
    }

    /// Writes `parts` from a buffer, in the order of its stream. It waits for the file.
    pub fn write(&self, buffer: &Buffer, parts: &[Part]) -> Result<()> {
        self.transfer(c::vramp_file_write, buffer, parts)
    }

    fn transfer(&self, transfer: Transfer, buffer: &Buffer, parts: &[Part]) -> Result<()> {
        let placed = |&Part { buffer_offset, file_offset, bytes }: &Part| {
            Ok(c::RawPart { address: buffer.part(buffer_offset, bytes)?, offset: file_offset, bytes })
        };
        let (parts, stream) = (parts.iter().map(placed).collect::<Result<Vec<_>>>()?, buffer.stream());
        // SAFETY: every part lies in the buffer, and the stream is valid.
        check(unsafe {
            transfer(stream.device().number, self.0, parts.as_ptr(), parts.len(), stream.as_raw())
        })
    }

    /// Makes a buffer on `stream` whose home is `bytes` of the file from `offset`. It loads at first
    /// use, and while unchanged it takes no host memory. Changes never reach the file, which must
    /// come from [`File::open`].
    pub fn map(&self, offset: u64, bytes: u64, stream: &Stream) -> Result<Buffer> {
        // SAFETY: the call gives a new buffer of that size.
        unsafe {
            let address =
                get(|buffer| c::vramp_file_map(stream.device().number, self.0, offset, bytes, buffer))?;
            Ok(Buffer::own(address, bytes, stream))
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the call takes a plain number.
        unsafe { c::vramp_file_close(self.0) };
    }
}
