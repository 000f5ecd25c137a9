//! One descriptor, and the fastest way that works to move bytes through it: direct I/O, direct I/O through
//! a bounce buffer, or the page cache.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use crate::error::Name;
use crate::faults::{self, Call, Fault};
use crate::{ALIGN, Cause, Result, ring};

/// The largest request that disks commonly take whole.
const PIECE: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Read,
    Write,
}

/// Bytes of a file and their place in memory. A read may meet the end of the file after `needed` of them.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: u64,
    pub memory: *mut u8,
    pub bytes: u64,
    pub needed: u64,
}

impl Span {
    pub fn whole(offset: u64, memory: *mut u8, bytes: u64) -> Self {
        Span { offset, memory, bytes, needed: bytes }
    }

    pub fn advance(&mut self, by: u64) {
        self.offset += by;
        self.memory = self.memory.wrapping_add(by as usize);
        self.bytes -= by;
        self.needed = self.needed.saturating_sub(by);
    }

    fn first(self, bytes: u64) -> Self {
        Span { bytes: self.bytes.min(bytes), needed: self.needed.min(bytes), ..self }
    }

    fn pieces(mut self) -> impl Iterator<Item = Span> {
        std::iter::from_fn(move || {
            let piece = self.first(PIECE);
            self.advance(piece.bytes);
            (piece.needed > 0).then_some(piece)
        })
    }
}

#[derive(Debug)]
pub struct Channel {
    pub fd: OwnedFd,
    is_direct: AtomicBool,
    is_bouncing: AtomicBool,
}

impl Channel {
    /// Goes through the page cache.
    pub fn buffered(fd: OwnedFd) -> Self {
        // Clears O_NONBLOCK, which only opening needed.
        let _ = fcntl_setfl(&fd, OFlags::empty());
        Channel { fd, is_direct: false.into(), is_bouncing: false.into() }
    }

    /// Goes past the page cache for as long as the file system allows. Its spans must be aligned.
    pub fn direct(fd: OwnedFd) -> Self {
        let channel = Channel::buffered(fd);
        let is_direct = !faults::is_forced("buffered") && fcntl_setfl(&channel.fd, OFlags::DIRECT).is_ok();
        Channel { is_direct: is_direct.into(), ..channel }
    }

    pub fn is_direct(&self) -> bool {
        self.is_direct.load(SeqCst)
    }

    /// Moves all that is needed of each span.
    ///
    /// # Safety
    /// Each span's memory is valid for `way`, and nothing else writes it meanwhile.
    pub unsafe fn transfer(&self, name: &Name, way: Way, spans: &[Span]) -> Result<()> {
        if way == Way::Write {
            let end = spans.iter().map(|span| span.offset.saturating_add(span.bytes)).max();
            check_size_limit(end.unwrap_or(0)).map_err(name.refused("write"))?;
        }
        let mut fault = faults::next(&name.path, if way == Way::Read { Call::Read } else { Call::Write });
        let is_flipping = fault.take_if(|fault| *fault == Fault::Flip).is_some() && way == Way::Read;
        let mut pieces: Vec<Span> = spans.iter().flat_map(|span| span.pieces()).collect();
        let first = pieces.first().map(|piece| piece.memory);
        // SAFETY: the caller vouches for the memory, and pieces are not empty.
        unsafe {
            if pieces.len() > 1 && fault.is_none() && self.is_direct() && !self.is_bouncing.load(SeqCst) {
                ring::advance(self.fd.as_fd(), way, &mut pieces);
            }
            for piece in pieces {
                self.finish(way, piece, fault.take()).map_err(|cause| name.error(cause))?;
            }
            if let Some(byte) = first.filter(|_| is_flipping) {
                *byte ^= 1;
            }
        }
        Ok(())
    }

    /// Moves the rest of a piece with plain calls, falling back as the system's answers demand.
    unsafe fn finish(
        &self,
        way: Way,
        mut span: Span,
        mut fault: Option<Fault>,
    ) -> std::result::Result<(), Cause> {
        let action = if way == Way::Read { "read" } else { "write" };
        while span.needed > 0 {
            let is_direct = self.is_direct();
            let is_bouncing = is_direct && self.is_bouncing.load(SeqCst);
            // SAFETY: the caller vouches for the memory.
            let moved = unsafe {
                match fault.take() {
                    Some(Fault::Full) => Err(Errno::NOSPC),
                    Some(Fault::Io) => Err(Errno::IO),
                    Some(Fault::Short) => Ok(0),
                    Some(Fault::NoDirect) if is_direct => Err(Errno::INVAL),
                    Some(Fault::NoPin) if is_direct && !is_bouncing => Err(Errno::FAULT),
                    Some(Fault::Partial) => self.call(way, span.first(ALIGN)),
                    _ if is_bouncing => self.bounce(way, span),
                    _ => self.call(way, span),
                }
            };
            match moved {
                Ok(0) if way == Way::Read => return Err(Cause::Ended { offset: span.offset }),
                Ok(0) => return Err(Cause::system(action, Errno::IO)),
                Ok(moved) if !is_direct || moved >= span.needed => span.advance(moved),
                Ok(moved) if moved >= ALIGN => span.advance(moved - moved % ALIGN),
                // Only the page cache can go on from the middle of a block.
                Ok(_) | Err(Errno::INVAL) if is_direct => {
                    fcntl_setfl(&self.fd, OFlags::empty()).map_err(|errno| Cause::system(action, errno))?;
                    self.is_direct.store(false, SeqCst);
                }
                Err(Errno::FAULT) if is_direct && !is_bouncing => self.is_bouncing.store(true, SeqCst),
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(Cause::system(action, errno)),
            }
        }
        Ok(())
    }

    unsafe fn call(&self, way: Way, span: Span) -> rustix::io::Result<u64> {
        let (fd, bytes, offset) = (self.fd.as_raw_fd(), span.bytes as usize, span.offset as i64);
        // SAFETY: the caller vouches for the memory.
        let moved = unsafe {
            match way {
                Way::Read => libc::pread(fd, span.memory.cast(), bytes, offset),
                Way::Write => libc::pwrite(fd, span.memory.cast(), bytes, offset),
            }
        };
        u64::try_from(moved)
            .map_err(|_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO))
    }

    /// Like `call`, for memory that the kernel cannot pin, as some drivers' is.
    unsafe fn bounce(&self, way: Way, span: Span) -> rustix::io::Result<u64> {
        let mut room = Vec::<u8>::with_capacity((span.bytes + ALIGN) as usize);
        // SAFETY: `room` holds the span's bytes after any alignment, only bytes that were filled are copied
        // out of it, and the caller vouches for the span.
        unsafe {
            let memory = room.as_mut_ptr().add(room.as_ptr().align_offset(ALIGN as usize));
            if way == Way::Write {
                memory.copy_from_nonoverlapping(span.memory, span.bytes as usize);
            }
            let moved = self.call(way, Span { memory, ..span })?;
            if way == Way::Read {
                memory.copy_to_nonoverlapping(span.memory, moved as usize);
            }
            Ok(moved)
        }
    }
}

/// Refuses a file that would end past `ulimit -f`, where the kernel would kill the process with SIGXFSZ.
pub fn check_size_limit(end: u64) -> rustix::io::Result<()> {
    let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX).min(i64::MAX as u64);
    if end > limit { Err(Errno::FBIG) } else { Ok(()) }
}
