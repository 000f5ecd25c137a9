//! The launcher's share in `--stats`, `--record` and `--timeline`. The library writes the files; the
//! launcher sees to it that they can be written and are never stale, and that statistics exist even
//! if no GPU was used.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use anyhow::{Error, Result, anyhow, bail};
use rustix::fs::{Access, access};
use vramp_runtime::{Destination, Settings, Stats};

use super::Environment;
use crate::message::cause;

/// A kind of file that a run can write.
struct Kind {
    flag: &'static str,
    variable: &'static str,
    contents: &'static str,
    pattern: fn(&Settings) -> Option<&Path>,
}

const STATS: Kind = Kind {
    flag: "--stats",
    variable: "VRAMP_STATS",
    contents: "statistics",
    pattern: |all| all.stats.as_deref(),
};
const KINDS: [Kind; 3] = [
    STATS,
    Kind {
        flag: "--record",
        variable: "VRAMP_RECORD",
        contents: "a recording",
        pattern: |all| all.record.as_deref(),
    },
    Kind {
        flag: "--timeline",
        variable: "VRAMP_TIMELINE",
        contents: "a timeline",
        pattern: |all| all.timeline.as_deref(),
    },
];

impl Kind {
    fn destination(&self, settings: &Settings, pid: u32) -> Option<Destination> {
        (self.pattern)(settings).map(|pattern| Destination::new(pattern, pid))
    }

    fn unwritable(&self, path: &Path, error: &io::Error) -> Error {
        let Kind { flag, contents, .. } = self;
        anyhow!(
            "cannot write {contents} to {path:?}: {}; give {flag} a file in a writable folder",
            cause(error)
        )
    }
}

/// The files that the settings name, as far as the launcher can know their paths.
fn wanted(settings: &Settings) -> impl Iterator<Item = (Kind, Destination)> {
    KINDS.into_iter().filter_map(|kind| kind.destination(settings, process::id()).map(|file| (kind, file)))
}

/// Makes the patterns absolute, since the program may change its directory.
pub fn anchor(environment: &mut Environment) -> Result<()> {
    for kind in KINDS {
        let Some(pattern) = environment.get(kind.variable).map(Path::new).filter(|path| path.is_relative())
        else {
            continue;
        };
        let here = env::current_dir().map_err(|error| kind.unwritable(pattern, &error))?;
        let pieces: Vec<_> = here.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
        environment
            .set(kind.variable, PathBuf::from(OsString::from_vec(pieces.join(&b"%%"[..]))).join(pattern));
    }
    Ok(())
}

/// Fails now, not after hours of work, if a file cannot be written.
pub fn check(settings: &Settings) -> Result<()> {
    for (index, (kind, Destination { path, .. })) in wanted(settings).enumerate() {
        let outcome = if path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/") {
            Err(io::ErrorKind::IsADirectory.into())
        } else if path.exists() {
            access(&path, Access::WRITE_OK).map_err(io::Error::from)
        } else {
            // The dot makes this fail if the parent is a file.
            access(path.with_file_name("."), Access::WRITE_OK).map_err(io::Error::from)
        };
        outcome.map_err(|error| kind.unwritable(&path, &error))?;
        if let Some((other, _)) = wanted(settings).take(index).find(|(_, other)| other.path == path) {
            bail!("{} and {} both name {path:?}; give each its own file", other.flag, kind.flag);
        }
    }
    Ok(())
}

/// Empties an earlier run's files, which would pass for this run's if the program were killed.
pub fn clear(settings: &Settings) -> Result<()> {
    wanted(settings)
        .try_for_each(|(kind, file)| file.clear().map_err(|error| kind.unwritable(&file.path, &error)))
}

/// Writes the statistics of a run that allocated nothing, unless another rank has written its own.
pub fn write_zeros(settings: &Settings, pid: u32) -> Result<()> {
    let Some(Destination { path, .. }) = STATS.destination(settings, pid).filter(|file| !file.holds_data())
    else {
        return Ok(());
    };
    let json = serde_json::to_string_pretty(&Stats::default())? + "\n";
    let file = fs::File::options().append(true).create(true).open(&path);
    file.and_then(|mut file| file.write_all(json.as_bytes())).map_err(|error| STATS.unwritable(&path, &error))
}
