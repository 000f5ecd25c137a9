//! The launcher's share in `--stats`. The library writes the figures; the launcher sees to it that
//! the file can be written, is never stale, and exists even if no GPU was used.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Error, Result, anyhow};
use rustix::fs::{Access, access};
use vramp::{Settings, Stats};

use crate::message::cause;

/// Makes the pattern absolute, since the program may change its directory.
pub fn anchor(pattern: &Path) -> Result<PathBuf> {
    if pattern.is_absolute() {
        return Ok(pattern.to_owned());
    }
    let here = env::current_dir().map_err(|error| unwritable(pattern, &error))?;
    let pieces: Vec<_> = here.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
    Ok(PathBuf::from(OsString::from_vec(pieces.join(&b"%%"[..]))).join(pattern))
}

/// Fails now, not after hours of work, if the file cannot be written.
pub fn check(settings: &Settings) -> Result<()> {
    let Some(path) = settings.stats_path(process::id()) else { return Ok(()) };
    let outcome = if path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/") {
        Err(io::ErrorKind::IsADirectory.into())
    } else if path.exists() {
        access(&path, Access::WRITE_OK).map_err(io::Error::from)
    } else {
        // The dot makes this fail if the parent is a file.
        access(path.with_file_name("."), Access::WRITE_OK).map_err(io::Error::from)
    };
    outcome.map_err(|error| unwritable(&path, &error))
}

/// Empties an earlier run's file, which would pass for this run's if the program were killed.
pub fn clear(settings: &Settings) -> Result<()> {
    match settings.stats_path(process::id()) {
        Some(path) if holds_data(&path) => fs::write(&path, "").map_err(|error| unwritable(&path, &error)),
        _ => Ok(()),
    }
}

/// Writes the statistics of a run that allocated nothing, unless another rank has written its own.
pub fn write_zeros(settings: &Settings, pid: u32) -> Result<()> {
    let Some(path) = settings.stats_path(pid).filter(|path| !holds_data(path)) else { return Ok(()) };
    let json = serde_json::to_string_pretty(&Stats::default())? + "\n";
    let file = fs::File::options().append(true).create(true).open(&path);
    file.and_then(|mut file| file.write_all(json.as_bytes())).map_err(|error| unwritable(&path, &error))
}

/// A stream's name does not count, even if it leads to a file: that holds the program's output.
fn holds_data(path: &Path) -> bool {
    let is_stream =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name));
    !is_stream && fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0)
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    anyhow!("cannot write statistics to {path:?}: {}; give --stats a file in a writable folder", cause(error))
}
