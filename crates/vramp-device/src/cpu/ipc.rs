//! Memory that processes share: a memfd, which others open through `/proc`.

use std::os::fd::{IntoRawFd, OwnedFd};

use rustix::fs::{MemfdFlags, Mode, OFlags, ftruncate, memfd_create};
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap};

use crate::{Addr, Key};

fn map(file: &OwnedFd, len: u64) -> Result<Addr> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks addresses that nothing uses.
    unsafe { mmap(std::ptr::null_mut(), len as usize, access, MapFlags::SHARED, file, 0) }
        .map(|start| start as Addr)
}

pub fn create(len: u64) -> Result<(Addr, Key)> {
    let file = memfd_create("vramp-shared", MemfdFlags::CLOEXEC)?;
    ftruncate(&file, len)?;
    let (start, stat) = (map(&file, len)?, rustix::fs::fstat(&file)?);
    Ok((
        start,
        Key([std::process::id().into(), file.into_raw_fd() as u64, stat.st_dev, stat.st_ino, 0, 0, 0, 0]),
    ))
}

pub fn open(&Key([process, descriptor, device, inode, ..]): &Key, len: u64) -> Result<Addr> {
    let path = format!("/proc/{process}/fd/{descriptor}");
    // In another container, the same numbers name another file.
    let stat = rustix::fs::stat(&path)?;
    if (stat.st_dev, stat.st_ino, stat.st_size as u64) != (device, inode, len) {
        return Err(Errno::NOENT);
    }
    map(&rustix::fs::open(path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?, len)
}
