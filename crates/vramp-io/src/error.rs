//! What can go wrong with a file.

use std::path::PathBuf;
use std::{fmt, io};

use rustix::io::Errno;

/// A file call's outcome.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed file call. Its message names the file, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(Name, Cause)>);

/// Why a file call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Cause {
    /// The system refused to `action` the file.
    System { action: &'static str, errno: i32 },
    /// The path is a directory, a pipe or a device.
    NotAFile { kind: &'static str },
    /// A write to a file that was opened for reading.
    ReadOnly,
    /// A file that is open for writing cannot back a buffer.
    Writable,
    /// A file that backs a buffer cannot be opened for writing.
    Mapped,
    /// A read of bytes that the file does not have.
    PastEnd { offset: u64, bytes: u64, size: u64 },
    /// A read met the end of the file where there should have been bytes.
    Ended { offset: u64 },
    /// Another writer has changed the file, which had `was` bytes and has `now`.
    Changed { was: u64, now: u64 },
    /// The bytes of a page are not those that were written.
    Corrupt { offset: u64 },
}

impl Cause {
    pub(crate) fn system(action: &'static str, errno: Errno) -> Self {
        Cause::System { action, errno: errno.raw_os_error() }
    }
}

/// How messages call a file. A spill file has no path of its own, so it goes by its directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub path: PathBuf,
    pub is_spill: bool,
}

impl Name {
    pub fn error(&self, cause: Cause) -> Error {
        Error(Box::new((self.clone(), cause)))
    }

    pub fn refused(&self, action: &'static str) -> impl Fn(Errno) -> Error {
        move |errno| self.error(Cause::system(action, errno))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = if self.is_spill { "the spill file in " } else { "" };
        write!(f, "{start}{}", self.path.display())
    }
}

impl Error {
    /// Why the call failed.
    pub fn cause(&self) -> Cause {
        self.0.1
    }

    /// The system's error number, if it was the system that refused.
    pub(crate) fn errno(&self) -> Option<i32> {
        match self.cause() {
            Cause::System { errno, .. } => Some(errno),
            _ => None,
        }
    }

    /// Whether the disk, a quota or the limit on a file's size left no room.
    pub fn is_full(&self) -> bool {
        matches!(self.errno(), Some(libc::ENOSPC | libc::EDQUOT | libc::EFBIG))
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, cause) = &*self.0;
        match *cause {
            Cause::System { action, errno } => {
                let text = io::Error::from_raw_os_error(errno).to_string();
                let text = text.split(" (os error").next().unwrap_or_default();
                write!(f, "cannot {action} {name}: {text}; {}", way_out(errno))
            }
            Cause::NotAFile { kind } => write!(f, "{name} is {kind}; give the path of a regular file"),
            Cause::ReadOnly => write!(f, "{name} was opened for reading only; open it for writing"),
            Cause::Writable => {
                write!(f, "{name} is open for writing, so it cannot be mapped; open it for reading")
            }
            Cause::Mapped => write!(
                f,
                "{name} backs live buffers, which a write would destroy; write another file and rename it, or free them first"
            ),
            Cause::PastEnd { offset, bytes, size } => write!(
                f,
                "cannot read {bytes} bytes at offset {offset} of {name}, which has {size}; check the range, and that the file is whole"
            ),
            Cause::Ended { offset } => write!(
                f,
                "a read of {name} came up short at offset {offset}; check the disk, and that nothing truncates the file"
            ),
            Cause::Changed { was, now } => {
                match now.cmp(&was) {
                    std::cmp::Ordering::Less => write!(f, "{name} shrank from {was} to {now} bytes"),
                    std::cmp::Ordering::Equal => write!(f, "{name} changed"),
                    std::cmp::Ordering::Greater => write!(f, "{name} grew from {was} to {now} bytes"),
                }?;
                f.write_str(" while it was open; let its writer finish, and open it again")
            }
            Cause::Corrupt { offset } => write!(
                f,
                "the page at offset {offset} of {name} fails its checksum; check that disk, or use another"
            ),
        }
    }
}

fn way_out(errno: i32) -> &'static str {
    match errno {
        libc::ENOSPC | libc::EDQUOT => "free space there, or use another disk",
        libc::EFBIG => "raise the limit on a file's size (ulimit -f), or use another file system",
        libc::ENOENT | libc::ENOTDIR | libc::ELOOP | libc::ENAMETOOLONG | libc::EINVAL => "check the path",
        libc::EACCES | libc::EPERM | libc::EROFS => "check its permissions, or use another path",
        libc::EMFILE | libc::ENFILE => "close some files, or raise the limit (ulimit -n)",
        _ => "check the disk and the system's log",
    }
}
