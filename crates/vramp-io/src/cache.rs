//! Asks whether bytes of a file are in the page cache.

use std::io::IoSliceMut;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::{Errno, ReadWriteFlags, preadv2};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// The number of `cachestat`, which is the same on x86-64, Arm and POWER.
const CACHESTAT: libc::c_long = 451;

/// Whether nearly all of the range is cached.
pub fn holds(fd: BorrowedFd<'_>, offset: u64, bytes: u64) -> bool {
    let page = rustix::param::page_size() as u64;
    let start = offset - offset % page;
    let pages = (offset + bytes - start).div_ceil(page);
    let is_enough = |cached| cached >= pages - pages / 8;
    match cachestat(fd, start, pages * page) {
        Some(cached) => is_enough(cached),
        // Of a file that the user neither owns nor may write, `mincore` claims that all is cached.
        None => mincore(fd, start, pages, page).is_none_or(is_enough) && !would_wait(fd, offset + bytes / 2),
    }
}

fn would_wait(fd: BorrowedFd<'_>, offset: u64) -> bool {
    preadv2(fd, &mut [IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT) == Err(Errno::AGAIN)
}

/// Linux 6.5 and later. It sees nothing through an overlay, whose pages belong to the file below.
fn cachestat(fd: BorrowedFd<'_>, offset: u64, bytes: u64) -> Option<u64> {
    let (range, mut counts) = ([offset, bytes], [0u64; 5]);
    // SAFETY: the arrays have the layouts of `cachestat_range` and `cachestat`.
    let result = unsafe { libc::syscall(CACHESTAT, fd.as_raw_fd(), range.as_ptr(), counts.as_mut_ptr(), 0) };
    (result == 0 && counts[0] > 0).then_some(counts[0])
}

fn mincore(fd: BorrowedFd<'_>, offset: u64, pages: u64, page: u64) -> Option<u64> {
    let (mut states, bytes) = (vec![0u8; pages as usize], (pages * page) as usize);
    // SAFETY: the mapping is new, never touched and gone at the end, and `states` has a byte for each page.
    let result = unsafe {
        let view = mmap(std::ptr::null_mut(), bytes, ProtFlags::READ, MapFlags::SHARED, fd, offset).ok()?;
        let result = libc::mincore(view, bytes, states.as_mut_ptr());
        let _ = munmap(view, bytes);
        result
    };
    (result == 0).then(|| states.iter().filter(|&&state| state & 1 == 1).count() as u64)
}
