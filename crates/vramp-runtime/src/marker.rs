//! Tells `vramp run` that a process of its run has allocated GPU memory.

use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, fstat, open};

/// Appends a byte to the launcher's file. Once the launcher has gone, anyone may take that name in a
/// shared folder, so a link, a pipe or another user's file is left alone.
pub fn mark(path: &Path) {
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(file) = open(path, flags, Mode::empty())
        && let Ok(found) = fstat(&file)
        && FileType::from_raw_mode(found.st_mode) == FileType::RegularFile
        && (found.st_uid, found.st_nlink) == (rustix::process::geteuid().as_raw(), 1)
    {
        _ = rustix::io::write(file, b".");
    }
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
