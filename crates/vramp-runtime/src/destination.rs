//! Where a process writes a file that a flag names, when other processes may have the same flag.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, OFlags, fcntl_setfl, flock};
use rustix::io::Errno;

/// One process's file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// Its path.
    pub path: PathBuf,
    /// Whether the path has the process's id, so that no other process of the run has the same.
    is_own: bool,
}

impl Destination {
    /// The file of process `pid`: in `pattern`, `%p` becomes that number, and `%%` one `%`.
    ///
    /// ```
    /// let destination = vramp_runtime::Destination::new("rank-%p.json".as_ref(), 42);
    /// assert_eq!(destination.path.to_str(), Some("rank-42.json"));
    /// ```
    pub fn new(pattern: &Path, pid: u32) -> Destination {
        let (mut rest, mut path, mut is_own) = (pattern.as_os_str().as_bytes(), Vec::new(), false);
        loop {
            rest = match rest {
                [] => return Destination { path: OsString::from_vec(path).into(), is_own },
                [b'%', b'p', rest @ ..] => {
                    path.extend(pid.to_string().bytes());
                    is_own = true;
                    rest
                }
                [b'%', byte @ b'%', rest @ ..] | [byte, rest @ ..] => {
                    path.push(*byte);
                    rest
                }
            }
        }
    }

    /// Whether it is a file with something in it. A stream's name does not count, even if it leads
    /// to a file: that holds the program's output.
    pub fn holds_data(&self) -> bool {
        let is_stream =
            ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| self.path.starts_with(name));
        !is_stream && fs::metadata(&self.path).is_ok_and(|file| file.is_file() && file.len() > 0)
    }

    /// Empties an earlier run's file, but not one that a process is still writing.
    pub fn clear(&self) -> io::Result<()> {
        if self.holds_data() { self.lock()?.map_or(Ok(()), |file| file.set_len(0)) } else { Ok(()) }
    }

    /// Opens the file for this process alone, and gives its path. If another process is writing it
    /// or has done so, the file is one beside it whose name ends in this process's id.
    pub fn claim(&self) -> io::Result<(File, PathBuf)> {
        match self.lock()? {
            Some(file) if !self.holds_data() => Ok((file, self.path.clone())),
            Some(file) if self.is_own => file.set_len(0).map(|()| (file, self.path.clone())),
            None if self.is_own => Err(io::Error::other("another process is writing it")),
            _ => {
                let mut path = self.path.clone().into_os_string();
                path.push(format!(".{}", std::process::id()));
                Destination { path: path.into(), is_own: true }.claim()
            }
        }
    }

    /// Opens the file to append to it, unless another process has it.
    fn lock(&self) -> io::Result<Option<File>> {
        // Opening a pipe would otherwise wait for a reader.
        let at_once = OFlags::NONBLOCK.bits() as i32;
        let file = File::options().append(true).create(true).custom_flags(at_once).open(&self.path)?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        // Some network file systems have no locks. There, only what the file holds shows its owner.
        Ok((flock(&file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)).then_some(file))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_pattern_has_only_two_escapes() {
        let expand = |pattern: &str| Destination::new(pattern.as_ref(), 7);
        assert_eq!(expand("/%p/%p.json"), Destination { path: "/7/7.json".into(), is_own: true });
        assert_eq!(expand("/5%%p/50%"), Destination { path: "/5%p/50%".into(), is_own: false });
        assert_eq!(expand("%%%p%").path, Path::new("%7%"));
    }

    #[test]
    fn a_file_in_use_is_neither_shared_nor_emptied() {
        let folder = tempfile::tempdir().unwrap();
        let shared = Destination::new(&folder.path().join("trace"), 7);
        let beside = folder.path().join(format!("trace.{}", std::process::id()));
        let (mut first, path) = shared.claim().unwrap();
        assert_eq!((&path, &shared.claim().unwrap().1), (&shared.path, &beside));

        first.write_all(b"first").unwrap();
        shared.clear().unwrap();
        drop(first);
        assert_eq!(shared.claim().unwrap().1, beside);
        assert_eq!(fs::read(&path).unwrap(), b"first");

        shared.clear().unwrap();
        assert_eq!(shared.claim().unwrap().1, path);
    }
}
