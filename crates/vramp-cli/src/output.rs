//! Reports on stdout, as aligned rows or as JSON, and files that are written whole or not at all.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use rustix::fs::{Access, access};
use serde::Serialize;

use crate::message::cause;

/// Prints `text`. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    print_bytes(text.as_bytes())
}

fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write the report: {}; send standard output elsewhere", cause(&error))
        }
        _ => Ok(()),
    }
}

/// Prints one JSON document.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// One line of a report, with its value in the same column as every other's.
pub fn row(label: &str, value: impl Display) -> String {
    format!("{label:<15} {value}\n")
}

/// Text from a file, with escapes for the characters that would steer a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Whether `path` names standard output, which then has no room for a report as well.
pub fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == Path::new(name))
}

/// Refuses to write to `to` if that is the `input`, under any name.
pub fn spare_input(input: &Path, to: &Path) -> Result<()> {
    let input = if input == Path::new("-") { Path::new("/dev/stdin") } else { input };
    let identity =
        |path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|it| (it.dev(), it.ino()));
    let is_input = !is_stdout(to) && identity(to).is_some_and(|to| Some(to) == identity(input));
    ensure!(!is_input, "the result would replace {}, its own input; write it elsewhere", to.display());
    Ok(())
}

/// Replaces the file at `path`, or where it links to, in one step: after any failure the old one is
/// still there. Standard output, pipes and devices are simply written to.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    if is_stdout(path) {
        return print_bytes(bytes);
    }
    let is_stream = ["/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|file| !file.is_file());
    let outcome = if is_stream {
        File::options().append(true).open(path).and_then(|mut stream| stream.write_all(bytes))
    } else {
        link_target(path).and_then(|target| replace(&target, bytes))
    };
    outcome.map_err(|error| {
        let way_out = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some space, or write elsewhere"
            }
            io::ErrorKind::NotFound => "make its folder first",
            _ => "write elsewhere",
        };
        anyhow!("cannot write {}: {}; {way_out}", path.display(), cause(&error))
    })
}

/// Follows links to their end, which need not exist yet.
fn link_target(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..40 {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (folder, old) = (path.parent().unwrap_or(path), fs::metadata(path).ok());
    if old.is_some() {
        // A rename asks only the folder, and would replace a file that its owner has protected.
        access(path, Access::WRITE_OK)?;
    }
    // The umask applies to this mode.
    let mode = old.as_ref().map_or(0o666, |old| old.mode() & 0o777);
    // `tempfile_in` would hide the system's error behind one that names the temporary file.
    let create = |name: &Path| File::options().write(true).create_new(true).mode(mode).open(name);
    let new = tempfile::Builder::new().prefix(".vramp-").make_in(folder, create)?;
    let mut file = new.as_file();
    if let Some(old) = old {
        // Only root may keep another's ownership, and some file systems have no modes.
        _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
        _ = file.set_permissions(old.permissions());
    }
    file.write_all(bytes)?;
    file.sync_all()?;
    new.persist(path)?;
    // The file is in place by now, and not every file system can sync a folder.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_is_replaced_through_its_link_and_keeps_its_mode() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        std::os::unix::fs::symlink("file", &link).unwrap();
        write_file(&link, b"old and long").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o662)).unwrap();
        write_file(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o662);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }

    #[test]
    fn a_failure_names_the_file_and_the_cause() {
        let folder = tempfile::tempdir().unwrap();
        let [lost, circle] = ["no/file", "circle"].map(|name| folder.path().join(name));
        std::os::unix::fs::symlink("circle", &circle).unwrap();
        let cases = [
            (&*lost, "no such file or directory; make its folder first"),
            (&*circle, "symbolic links"),
            (folder.path(), "is a directory"),
        ];
        for (path, words) in cases.into_iter().chain([(Path::new("/dev/full"), "free some space")]) {
            let message = write_file(path, b"new").unwrap_err().to_string();
            assert!(message.contains(words) && message.contains(path.to_str().unwrap()), "{message}");
        }
    }

    #[test]
    fn names_cannot_steer_the_terminal() {
        assert_eq!(printable("é\u{1b}[2J\n\u{9b}\u{202e}\\"), r"é\u{1b}[2J\n\u{9b}\u{202e}\");
    }
}
