//! Tells `vramp run` that a process of its run has allocated GPU memory.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, fstat, open};

/// Once the launcher has gone, anyone may take its file's name in a shared folder, so a link, a pipe or
/// another user's file is left alone.
fn append(path: &Path, byte: u8) -> Option<File> {
    let flags = OFlags::RDWR | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(open(path, flags, Mode::empty()).ok()?);
    let found = fstat(&file).ok()?;
    let is_own = FileType::from_raw_mode(found.st_mode) == FileType::RegularFile
        && (found.st_uid, found.st_nlink) == (rustix::process::geteuid().as_raw(), 1);
    (is_own && file.write_all(&[byte]).is_ok()).then_some(file)
}

/// What a process appends to the launcher's file as its first runtime starts.
pub const STARTED: u8 = b'.';

/// Appends that.
pub fn mark(path: &Path) {
    append(path, STARTED);
}

/// Notes that a process allocates through HIP, and tells whether it is the first of the run to.
pub fn mark_hip(path: &Path) -> bool {
    let earlier = append(path, b'h').and_then(|mut file| {
        let mut earlier = vec![0; file.stream_position().ok()?.checked_sub(1)? as usize];
        file.read_exact_at(&mut earlier, 0).ok().map(|()| earlier)
    });
    !earlier.is_some_and(|earlier| earlier.contains(&b'h'))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_plain_file_is_marked() {
        let folder = tempfile::tempdir().unwrap();
        let [plain, other, soft, hard, pipe, missing] =
            ["plain", "other", "soft", "hard", "pipe", "missing"].map(|name| folder.path().join(name));
        [&plain, &other].into_iter().for_each(|file| fs::write(file, "").unwrap());
        std::os::unix::fs::symlink(&plain, &soft).unwrap();
        fs::hard_link(&other, &hard).unwrap();
        rustix::fs::mknodat(rustix::fs::CWD, &pipe, FileType::Fifo, Mode::RWXU, 0).unwrap();
        [&plain, &soft, &hard, &pipe, &missing].into_iter().for_each(|path| mark(path));
        assert_eq!([plain, other].map(|file| fs::read_to_string(file).unwrap()), [".", ""]);
        assert!(!missing.exists());
    }
}
