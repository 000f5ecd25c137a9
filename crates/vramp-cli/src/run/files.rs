//! The launcher's share in `--stats`, `--record` and `--timeline`. The library writes the files; the
//! launcher sees to it that they can be written and are never stale, and that statistics exist even
//! if no GPU was used.

use std::ffi::OsString;
use std::io::{self, Read, Write};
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
    /// How such a file begins.
    signature: &'static [u8],
    pattern: fn(&Settings) -> Option<&Path>,
}

const STATS: Kind = Kind {
    flag: "--stats",
    variable: "VRAMP_STATS",
    contents: "statistics",
    signature: b"{\n  \"",
    pattern: |all| all.stats.as_deref(),
};
const KINDS: [Kind; 3] = [
    STATS,
    Kind {
        flag: "--record",
        variable: "VRAMP_RECORD",
        contents: "a recording",
        signature: &vramp_plan::trace::MAGIC,
        pattern: |all| all.record.as_deref(),
    },
    Kind {
        flag: "--timeline",
        variable: "VRAMP_TIMELINE",
        contents: "a timeline",
        signature: b"[\n{",
        pattern: |all| all.timeline.as_deref(),
    },
];

impl Kind {
    fn destination(&self, settings: &Settings, pid: u32) -> Option<Destination> {
        (self.pattern)(settings).map(|pattern| Destination::new(pattern, pid))
    }

    /// Whether a run could have written this file, or be about to write more of it.
    fn begins(&self, path: &Path) -> bool {
        let (mut start, most) = (Vec::new(), self.signature.len() as u64);
        let read = fs::File::open(path).and_then(|file| file.take(most).read_to_end(&mut start));
        read.is_ok() && self.signature.starts_with(&start)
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

/// Fails now, not after hours of work, if a file cannot be written. A flag whose file was left out takes
/// the program's name or its script's, so only an earlier run's file is replaced.
pub fn check(settings: &Settings) -> Result<()> {
    for (index, (kind, file)) in wanted(settings).enumerate() {
        let (holds_data, path) = (file.holds_data(), file.path);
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
        if holds_data && !kind.begins(&path) {
            let Kind { flag, contents, .. } = kind;
            bail!(
                "{flag} would replace {path:?}, which does not hold {contents}; name another file, or delete it"
            );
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
