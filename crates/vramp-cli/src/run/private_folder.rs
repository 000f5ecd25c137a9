//! Finds a folder from which code may be loaded: one that no other user can write or swap for
//! another, and that `LD_PRELOAD` can name.

use std::fs::{self, DirBuilder, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

use super::environment::Environment;

const OTHERS_WRITE: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// The places to try, best first.
pub fn candidates(environment: &Environment) -> Vec<PathBuf> {
    let absolute = |variable| environment.get(variable).map(Path::new).filter(|path| path.is_absolute());
    let existing = |variable| absolute(variable).filter(|path| path.is_dir());
    let per_user = format!("vramp-{}", geteuid().as_raw());
    let places = [
        absolute("XDG_CACHE_HOME").map(|cache| cache.join("vramp")),
        existing("HOME").map(|home| home.join(".cache/vramp")),
        existing("XDG_RUNTIME_DIR").map(|runtime| runtime.join("vramp")),
        existing("TMPDIR").map(|temporary| temporary.join(&per_user)),
        Some(Path::new("/tmp").join(&per_user)),
    ];
    places.into_iter().flatten().collect()
}

/// Creates `place` if it is fit, and returns its path without links, which others might redirect.
pub fn claim(place: &Path) -> io::Result<PathBuf> {
    let (existing, missing) = (place.ancestors().skip(1))
        .find_map(|above| Some((above.canonicalize().ok()?, place.strip_prefix(above).ok()?)))
        .ok_or(io::ErrorKind::NotFound)?;
    // The dynamic linker splits at the first two, and expands words such as $LIB.
    if existing.join(missing).as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("a space, colon or dollar sign in its path"));
    }
    for above in existing.ancestors() {
        if !guards_its_entries(&fs::symlink_metadata(above)?) {
            return Err(io::Error::other("others can write a folder above it"));
        }
    }
    let mut folder = existing;
    for name in missing {
        folder.push(name);
        create(&folder)?;
    }
    if statvfs(&folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("mounted noexec"));
    }
    Ok(folder)
}

/// Creates one private folder, or checks the one that is there.
pub fn create(folder: &Path) -> io::Result<()> {
    let created = DirBuilder::new().mode(0o700).create(folder);
    match fs::symlink_metadata(folder) {
        Ok(found) if found.is_dir() && is_private(&found) => Ok(()),
        Ok(_) => Err(io::Error::other("not a private folder")),
        Err(error) => created.and(Err(error)),
    }
}

/// Whether only this user can write it.
pub fn is_private(entry: &Metadata) -> bool {
    entry.uid() == geteuid().as_raw() && entry.mode() & OTHERS_WRITE == 0
}

/// Whether no other user can rename this user's entries in the folder.
fn guards_its_entries(folder: &Metadata) -> bool {
    // In a rootless container the host's root has another number, which the owner of /proc shows.
    let is_root = |uid| uid == 0 || fs::metadata("/proc").is_ok_and(|proc| proc.uid() == uid);
    let trusted = folder.uid() == geteuid().as_raw() || is_root(folder.uid());
    trusted && (folder.mode() & OTHERS_WRITE == 0 || folder.mode() & STICKY != 0)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn folder_with_mode(mode: u32) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(mode)).unwrap();
        folder
    }

    #[test]
    fn missing_folders_are_created_private() {
        let home = folder_with_mode(0o755);
        let place = claim(&home.path().join(".cache/vramp")).unwrap();
        assert_eq!(fs::metadata(place).unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn a_shared_folder_will_do_only_if_it_is_sticky() {
        for (mode, fit) in [(0o1777, true), (0o777, false), (0o775, false)] {
            let shared = folder_with_mode(mode);
            assert_eq!(claim(&shared.path().join("a/vramp")).is_ok(), fit, "{mode:o}");
            assert_eq!(shared.path().join("a").exists(), fit, "{mode:o}");
        }
    }

    #[test]
    fn a_place_that_is_open_or_a_link_is_refused() {
        let (open, closed) = (folder_with_mode(0o1777), folder_with_mode(0o700));
        symlink(&closed, open.path().join("link")).unwrap();
        assert!(claim(open.path()).is_err());
        assert!(claim(&open.path().join("link")).is_err());
        let behind_the_link = claim(&open.path().join("link/vramp")).unwrap();
        assert_eq!(behind_the_link, closed.path().canonicalize().unwrap().join("vramp"));
    }

    #[test]
    fn a_path_that_the_linker_would_misread_is_refused() {
        let home = folder_with_mode(0o700);
        for name in ["a b", "a:b", "$LIB"] {
            assert!(claim(&home.path().join(name).join("vramp")).is_err(), "{name}");
        }
    }

    #[test]
    fn relative_and_missing_homes_are_passed_over() {
        let environment = Environment::from_iter([("XDG_CACHE_HOME", "cache"), ("HOME", "/no/such/home")]);
        assert_eq!(candidates(&environment), candidates(&Environment::default()));
    }
}
