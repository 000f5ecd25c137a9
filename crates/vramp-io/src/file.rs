//! A file of the program's, read and written through the page cache or past it, and watched for changes.

use std::any::Any;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::OnceLock;

use parking_lot::{Mutex, RwLock};
use rustix::fs::{FileType, Mode, OFlags, Stat, fstat};

use crate::channel::{Channel, Span, Way, check_size_limit};
use crate::error::Name;
use crate::{ALIGN, Cause, Error, Result, cache};

/// Shorter writes go through the page cache, where they do not wait for the disk.
const LEAST_DIRECT_WRITE: u64 = 256 << 10;

/// A file's device and inode.
type Identity = (u64, u64);

/// The files that back live buffers, once for each buffer.
static MAPPED: Mutex<BTreeMap<Identity, usize>> = Mutex::new(BTreeMap::new());

/// While it lives, this process cannot open a file for writing.
#[derive(Debug)]
pub struct Mapped(Identity);

impl Drop for Mapped {
    fn drop(&mut self) {
        let mut mapped = MAPPED.lock();
        match mapped.get_mut(&self.0) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = mapped.remove(&self.0),
        }
    }
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading.
    Read,
    /// Reading and writing a file that exists.
    Write,
    /// Reading and writing a file that is created, or emptied if it exists.
    Create,
}

/// What another library has made of a file's direct descriptor, or `None` if it refused that.
pub type Attachment = OnceLock<Option<Box<dyn Any + Send + Sync>>>;

/// An open regular file. Reads fail once another writer has changed its size or its time of change.
#[derive(Debug)]
pub struct File {
    name: Name,
    identity: Identity,
    is_writable: bool,
    // Dropped before the descriptors, which it may have lent out.
    attachment: Attachment,
    buffered: Channel,
    direct: Option<Channel>,
    known: Mutex<Known>,
    /// Shared by direct writes. A buffered one beside them could put stale neighbours back on the disk.
    writing: RwLock<()>,
}

/// The file as it was opened, or as the last write through this `File` left it.
#[derive(Debug)]
struct Known {
    stamp: Stamp,
    writers: usize,
    change: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    size: u64,
    modified: (i128, i128),
}

impl From<Stat> for Stamp {
    fn from(stat: Stat) -> Self {
        Stamp { size: stat.st_size as u64, modified: (stat.st_mtime.into(), stat.st_mtime_nsec.into()) }
    }
}

/// While it lives, changes to a file count as its own and not as another writer's.
#[derive(Debug)]
pub struct Writing<'a>(&'a File);

impl File {
    /// Opens a regular file. Anything else is refused at once.
    pub fn open(path: impl AsRef<Path>, access: Access) -> Result<File> {
        let name = Name { path: path.as_ref().into(), is_spill: false };
        // Merely opening a device or a pipe can have effects.
        if let Ok(stat) = rustix::fs::stat(&name.path) {
            check_regular(&name, &stat)?;
            if access != Access::Read && MAPPED.lock().contains_key(&(stat.st_dev, stat.st_ino)) {
                return Err(name.error(Cause::Mapped));
            }
        }
        let is_writable = access != Access::Read;
        let open = |more| -> rustix::io::Result<(Stat, OwnedFd)> {
            let flags = if is_writable { OFlags::RDWR } else { OFlags::RDONLY };
            let flags = flags | more | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
            let fd = rustix::fs::open(&name.path, flags, Mode::from_raw_mode(0o666))?;
            Ok((fstat(&fd)?, fd))
        };
        let (stat, fd) = match access {
            Access::Create => open(OFlags::CREATE | OFlags::TRUNC).map_err(name.refused("create")),
            _ => open(OFlags::empty()).map_err(name.refused("open")),
        }?;
        check_regular(&name, &stat)?;
        let twin = open(OFlags::empty()).ok();
        let twin = twin.filter(|(twin, _)| (twin.st_dev, twin.st_ino) == (stat.st_dev, stat.st_ino));
        Ok(File {
            identity: (stat.st_dev, stat.st_ino),
            is_writable,
            attachment: OnceLock::new(),
            buffered: Channel::buffered(fd),
            direct: twin.map(|(_, fd)| Channel::direct(fd)).filter(Channel::is_direct),
            known: Mutex::new(Known { stamp: stat.into(), writers: 0, change: None }),
            writing: RwLock::new(()),
            name,
        })
    }

    /// The size at opening, or after the last write through this `File`.
    pub fn size(&self) -> u64 {
        self.known.lock().stamp.size
    }

    /// The path that it was opened by.
    pub fn path(&self) -> &Path {
        &self.name.path
    }

    /// Notes that a buffer has its home here. A write through this same `File` would not count as a
    /// change, so it must be open for reading only.
    pub fn map(&self) -> Result<Mapped> {
        if self.is_writable {
            return Err(self.error(Cause::Writable));
        }
        *MAPPED.lock().entry(self.identity).or_default() += 1;
        Ok(Mapped(self.identity))
    }

    /// A descriptor with `O_DIRECT`, if the file system allows that.
    pub fn direct_fd(&self) -> Option<BorrowedFd<'_>> {
        self.direct().map(|channel| channel.fd.as_fd())
    }

    /// A place for what is made of [`File::direct_fd`], which stays open for as long.
    pub fn attachment(&self) -> &Attachment {
        &self.attachment
    }

    /// Calls `write`, which writes the range through [`File::direct_fd`].
    pub fn write_directly<T>(&self, offset: u64, bytes: u64, write: impl FnOnce() -> T) -> Result<T> {
        let (_writing, _shared) = (self.begin_write(offset, bytes)?, self.writing.read());
        Ok(write())
    }

    fn direct(&self) -> Option<&Channel> {
        self.direct.as_ref().filter(|channel| channel.is_direct())
    }

    /// An error that names this file.
    pub(crate) fn error(&self, cause: Cause) -> Error {
        self.name.error(cause)
    }

    /// Refuses a range that reaches past the end.
    pub fn check_range(&self, offset: u64, bytes: u64) -> Result<()> {
        let size = self.size();
        match offset.checked_add(bytes) {
            Some(end) if end <= size => Ok(()),
            _ => self.check_unchanged().and(Err(self.error(Cause::PastEnd { offset, bytes, size }))),
        }
    }

    /// Fails, now and from now on, if another writer has changed the file. Bytes that were read before a
    /// check that passes are good.
    pub fn check_unchanged(&self) -> Result<()> {
        let mut known = self.known.lock();
        self.look(&mut known)?;
        known.change.map_or(Ok(()), |change| Err(self.error(change)))
    }

    fn look(&self, known: &mut Known) -> Result<()> {
        if known.writers == 0 && known.change.is_none() {
            let now = Stamp::from(fstat(&self.buffered.fd).map_err(self.name.refused("inspect"))?);
            known.change =
                (now != known.stamp).then_some(Cause::Changed { was: known.stamp.size, now: now.size });
        }
        Ok(())
    }

    /// Whether the range is in the page cache, or nearly so.
    pub fn is_cached(&self, offset: u64, bytes: u64) -> bool {
        cache::holds(self.buffered.fd.as_fd(), offset, bytes)
    }

    /// Fills `to` through the page cache.
    pub fn read_at(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        self.check_range(offset, to.len() as u64)?;
        // SAFETY: the span is the slice.
        unsafe { self.read(&self.buffered, Span::whole(offset, to.as_mut_ptr(), to.len() as u64)) }
    }

    /// Reads the aligned blocks that hold the range, past the page cache where the file system allows.
    /// The range itself then starts at `blocks[offset % ALIGN]`.
    ///
    /// # Panics
    /// If `blocks` is not aligned to [`ALIGN`], or too short for those blocks.
    pub fn read_blocks(&self, offset: u64, bytes: u64, blocks: &mut [u8]) -> Result<()> {
        self.check_range(offset, bytes)?;
        let needed = offset % ALIGN + bytes;
        let bytes = needed.next_multiple_of(ALIGN);
        let memory = blocks[..bytes as usize].as_mut_ptr();
        assert_eq!(memory as u64 % ALIGN, 0, "direct I/O needs aligned memory");
        let span = Span { offset: offset - offset % ALIGN, memory, bytes, needed };
        // SAFETY: the span is within the slice.
        unsafe { self.read(self.direct().unwrap_or(&self.buffered), span) }
    }

    unsafe fn read(&self, channel: &Channel, span: Span) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        let result = unsafe { channel.transfer(&self.name, Way::Read, &[span]) };
        self.check_unchanged().and(result)
    }

    /// Announces a write of the range, or refuses it. [`File::write_at`] does so by itself.
    pub fn begin_write(&self, offset: u64, bytes: u64) -> Result<Writing<'_>> {
        if !self.is_writable {
            return Err(self.error(Cause::ReadOnly));
        }
        check_size_limit(offset.saturating_add(bytes)).map_err(self.name.refused("write"))?;
        let mut known = self.known.lock();
        self.look(&mut known)?;
        known.writers += 1;
        Ok(Writing(self))
    }

    /// Writes these bytes and no others. Whole blocks go past the page cache if `from` and `offset` are
    /// equally far from a multiple of [`ALIGN`].
    pub fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        let (memory, bytes) = (from.as_ptr().cast_mut(), from.len() as u64);
        let _writing = self.begin_write(offset, bytes)?;
        let span = |start: u64, end: u64| {
            Span::whole(offset + start, memory.wrapping_add(start as usize), end - start)
        };
        let mut edges = vec![span(0, bytes)];
        let is_worth_it = bytes >= LEAST_DIRECT_WRITE && memory as u64 % ALIGN == offset % ALIGN;
        if let Some(direct) = self.direct().filter(|_| is_worth_it) {
            let (start, end) = (offset.next_multiple_of(ALIGN) - offset, bytes - (offset + bytes) % ALIGN);
            let _shared = self.writing.read();
            // SAFETY: the span is within the slice, and a write only reads it.
            unsafe { direct.transfer(&self.name, Way::Write, &[span(start, end)]) }?;
            edges = vec![span(0, start), span(end, bytes)];
        }
        edges.retain(|edge| edge.bytes > 0);
        if edges.is_empty() {
            return Ok(());
        }
        let _alone = self.writing.write();
        // SAFETY: as above.
        unsafe { self.buffered.transfer(&self.name, Way::Write, &edges) }
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        let mut known = self.0.known.lock();
        known.writers -= 1;
        if let Ok(stat) = fstat(&self.0.buffered.fd) {
            known.stamp = stat.into();
        }
    }
}

fn check_regular(name: &Name, stat: &Stat) -> Result<()> {
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => return Ok(()),
        FileType::Directory => "a directory",
        FileType::Fifo => "a pipe",
        FileType::Socket => "a socket",
        _ => "a device",
    };
    Err(name.error(Cause::NotAFile { kind }))
}
