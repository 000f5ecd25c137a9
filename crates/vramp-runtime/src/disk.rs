//! The place and size that a user gives the disk tier.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use vramp_io::SpillFile;
use vramp_plan::size::{Bytes, Size, SizeError};

use crate::MIN_BUDGET;

/// Without a size, this share of the free space is left to others, up to a limit.
const FREE_PER_MARGIN: u64 = 16;
const LARGEST_MARGIN: u64 = 8 << 30;

/// A folder for spill files, and the most that they may take of its free space.
#[derive(Clone, Debug, PartialEq)]
pub struct Disk {
    /// The folder.
    pub dir: PathBuf,
    /// The size, or `None` for most of what is free.
    pub size: Option<Size>,
}

/// Text that is not `DIR` or `DIR:SIZE`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum DiskError {
    #[error("the folder is missing; write it like /scratch or /scratch:200GiB")]
    NoFolder,
    #[error(transparent)]
    Size(#[from] SizeError),
    #[error("a size of {0} is below the minimum of {least}; give its unit, as in DIR:200GiB", least = Bytes(MIN_BUDGET))]
    TooSmall(Bytes),
}

impl Disk {
    /// Reads `DIR` or `DIR:SIZE`. What follows the last colon is a size if it starts like a number and
    /// has no slash, unless the whole names a folder.
    pub fn parse(text: &OsStr) -> Result<Disk, DiskError> {
        let bytes = text.as_bytes();
        let is_size = |&colon: &usize| {
            let rest = bytes[colon + 1..].trim_ascii_start();
            matches!(rest, [] | [b'0'..=b'9' | b'.' | b'-', ..])
                && !rest.contains(&b'/')
                && !Path::new(text).is_dir()
        };
        let (dir, size) = match bytes.iter().rposition(|&byte| byte == b':').filter(is_size) {
            Some(colon) => (&bytes[..colon], Some(String::from_utf8_lossy(&bytes[colon + 1..]).parse()?)),
            None => (bytes, None),
        };
        match size {
            _ if dir.is_empty() => Err(DiskError::NoFolder),
            Some(Size::Bytes(bytes)) if bytes < MIN_BUDGET => Err(DiskError::TooSmall(Bytes(bytes))),
            _ => Ok(Disk { dir: OsStr::from_bytes(dir).into(), size }),
        }
    }

    /// The text that parses back to it.
    pub fn text(&self) -> OsString {
        let has_colon = self.dir.as_os_str().as_bytes().contains(&b':');
        let mut text = if has_colon { self.dir.join("") } else { self.dir.clone() }.into_os_string();
        self.size.iter().for_each(|size| text.push(format!(":{size}")));
        text
    }

    /// The bytes that its size comes to now.
    pub fn bytes(&self) -> vramp_io::Result<u64> {
        let free = SpillFile::free_space(&self.dir)?;
        Ok(self.size.map_or(free - (free / FREE_PER_MARGIN).min(LARGEST_MARGIN), |size| size.of(free)))
    }

    /// Checks that a spill file can be made, and returns what the user should be warned of.
    pub fn examine(&self) -> vramp_io::Result<Vec<String>> {
        let (dir, free) = (self.dir.display(), SpillFile::free_space(&self.dir)?);
        let in_memory = SpillFile::create(&self.dir, vramp_io::ALIGN)?.is_in_memory().then(|| {
            format!("warning: {dir} is a tmpfs, so pages that spill there still take RAM; give --disk a folder on a disk")
        });
        let too_large = self.size.map(|size| size.of(free)).filter(|&size| size > free).map(|size| {
            format!("warning: {dir} has only {} free of the {} that --disk allows", Bytes(free), Bytes(size))
        });
        Ok(in_memory.into_iter().chain(too_large).collect())
    }
}

impl FromStr for Disk {
    type Err = DiskError;

    fn from_str(text: &str) -> Result<Disk, DiskError> {
        Disk::parse(text.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_told_from_a_colon_in_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let numbered = folder.path().join("job:64G");
        std::fs::create_dir(&numbered).unwrap();
        let cases = [
            ("/scratch", "/scratch", None),
            ("/scratch:200 GiB", "/scratch", Some(Size::Bytes(200 << 30))),
            ("a:b:50%", "a:b", Some(Size::Percent(50.0))),
            ("/mnt/host:export", "/mnt/host:export", None),
            ("/mnt/12:30/x", "/mnt/12:30/x", None),
            (numbered.to_str().unwrap(), numbered.to_str().unwrap(), None),
        ];
        for (text, dir, size) in cases {
            let disk: Disk = text.parse().unwrap();
            assert_eq!(disk, Disk { dir: dir.into(), size });
            assert_eq!(Disk::parse(&disk.text()), Ok(disk));
        }
    }

    #[test]
    fn a_doubtful_size_is_refused() {
        for text in ["", ":1G", "/s:", "/s:100", "/s:1,5G", "/s:-1G", "/s:10X"] {
            assert!(text.parse::<Disk>().is_err(), "{text}");
        }
    }
}
