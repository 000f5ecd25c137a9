//! The files that the command carries inside itself, and their unpacking.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::environment::Environment;
use super::private_folder;
use crate::message::cause;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libvramp_preload.so"));
const PYTHON_HOOK: &[u8] = include_bytes!("../../python/sitecustomize.py");
const PYTHON_FRAMEWORKS: &[u8] = include_bytes!("../../python/vramp_frameworks.py");
const _: () = assert!(cfg!(clippy) || !LIBRARY.is_empty(), "the build script left the library out");

/// Where the files lie.
pub struct Payload {
    /// The folder around them, named after their contents so that versions never meet.
    pub folder: PathBuf,
    /// For `LD_PRELOAD`.
    pub library: PathBuf,
    /// For `PYTHONPATH`.
    pub python_path: PathBuf,
}

/// Makes sure that the files are on disk and whole, in the first place that will do.
pub fn unpack(environment: &Environment) -> Result<Payload> {
    in_private_folder(environment, unpack_in)
}

/// Does the same for another file that the build script has hashed, and gives its path.
pub fn unpack_one(environment: &Environment, name: &str, contents: &[u8]) -> Result<PathBuf> {
    in_private_folder(environment, |folder| {
        write_once(&folder.join(name), contents).map(|()| folder.join(name))
    })
}

fn in_private_folder<T>(environment: &Environment, fill: impl Fn(PathBuf) -> io::Result<T>) -> Result<T> {
    let mut refusals = Vec::new();
    for place in private_folder::candidates(environment) {
        let folder = private_folder::claim(&place).map(|place| place.join(env!("VRAMP_PAYLOAD_HASH")));
        match folder.and_then(|folder| private_folder::create(&folder).and_then(|()| fill(folder))) {
            Ok(filled) => return Ok(filled),
            Err(error) => refusals.push(format!("{}: {}", place.display(), cause(&error))),
        }
    }
    bail!(
        "there is no safe place for vramp's library ({}); set XDG_CACHE_HOME to a folder that only you can write",
        refusals.join(", ")
    )
}

fn unpack_in(folder: PathBuf) -> io::Result<Payload> {
    let (library, python_path) = (folder.join("libvramp_preload.so"), folder.join("vramp-python"));
    private_folder::create(&python_path)?;
    write_once(&library, LIBRARY)?;
    write_once(&python_path.join("vramp_frameworks.py"), PYTHON_FRAMEWORKS)?;
    write_once(&python_path.join("sitecustomize.py"), PYTHON_HOOK)?;
    Ok(Payload { folder, library, python_path })
}

/// Readers see the whole file or none. A good file is never replaced: on NFS that would pull it
/// from under the ranks that have mapped it on other nodes.
fn write_once(path: &Path, contents: &[u8]) -> io::Result<()> {
    if is_intact(path, contents) {
        return Ok(());
    }
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(contents)?;
    // Closing is what sends the bytes to a file server.
    match draft.into_temp_path().persist_noclobber(path) {
        Err(refused) if !is_intact(path, contents) => Ok(refused.path.persist(path)?),
        _ => Ok(()),
    }
}

fn is_intact(path: &Path, contents: &[u8]) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && private_folder::is_private(&file))
        && reads_as(path, contents).unwrap_or(false)
}

fn reads_as(path: &Path, mut expected: &[u8]) -> io::Result<bool> {
    let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
    loop {
        let chunk = file.fill_buf()?;
        let length = chunk.len();
        match expected.strip_prefix(chunk) {
            Some(rest) if length > 0 => expected = rest,
            rest => return Ok(rest.is_some_and(<[u8]>::is_empty)),
        }
        file.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use super::*;

    #[test]
    fn a_good_file_stays_and_any_other_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let inode = || fs::metadata(&path).unwrap().ino();
        write_once(&path, b"whole").unwrap();
        let first = inode();
        write_once(&path, b"whole").unwrap();
        assert_eq!(inode(), first);

        for damaged in ["", "who", "whale", "wholesome"] {
            fs::write(&path, damaged).unwrap();
            write_once(&path, b"whole").unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"whole", "{damaged}");
        }
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        write_once(&path, b"whole").unwrap();
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o022, 0);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
