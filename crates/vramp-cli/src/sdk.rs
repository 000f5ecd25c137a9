//! `vramp sdk`: writes out the C library that the command carries, with what a build needs to find it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use crate::message::cause;
use crate::run::unpack_one;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libvramp_capi.so"));
const SONAME: &str = "libvramp.so.0";
const TEXTS: [(&str, &str); 4] = [
    ("include/vramp.h", include_str!("../../vramp-capi/include/vramp.h")),
    ("lib/pkgconfig/vramp.pc", include_str!("../../vramp-capi/sdk/vramp.pc")),
    ("lib/cmake/vramp/vramp-config.cmake", include_str!("../../vramp-capi/sdk/vramp-config.cmake")),
    (
        "lib/cmake/vramp/vramp-config-version.cmake",
        include_str!("../../vramp-capi/sdk/vramp-config-version.cmake"),
    ),
];

const EXAMPLES: &str = "\
Examples:
  vramp sdk --prefix sdk         then give CMake -DCMAKE_PREFIX_PATH=$PWD/sdk
  vramp sdk --prefix ~/.local
  vramp sdk --library            a path for dlopen";

/// Install the C library, its header, and files for pkg-config and CMake
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// Write them under DIR/lib and DIR/include
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// Only unpack the library into vramp's cache, and print its path
    #[arg(long)]
    library: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.prefix {
        Some(prefix) => install(&prefix)?,
        None => {
            let path = unpack_one(&std::env::vars_os().collect(), SONAME, LIBRARY)?;
            let printed = io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat());
            printed.map_err(|error| anyhow!("cannot print the path: {}", cause(&error)))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn install(prefix: &Path) -> Result<()> {
    let place = |name: &str, make: &dyn Fn(&Path) -> io::Result<()>| {
        let path = prefix.join(name);
        replace(&path, make).map_err(|error| {
            anyhow!("cannot write {}: {}; choose another --prefix", path.display(), cause(&error))
        })
    };
    place(&format!("lib/{SONAME}"), &|draft| write(draft, LIBRARY, 0o755))?;
    place("lib/libvramp.so", &|draft| symlink(SONAME, draft))?;
    TEXTS.iter().try_for_each(|(name, text)| {
        place(name, &|draft| {
            write(draft, text.replace("@VERSION@", env!("CARGO_PKG_VERSION")).as_bytes(), 0o644)
        })
    })
}

fn write(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    fs::File::create_new(path)?.write_all(contents)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Renames a draft into place, so that a running program keeps the library that it has mapped.
fn replace(path: &Path, make: &dyn Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let drafts = tempfile::tempdir_in(folder)?;
    let draft = drafts.path().join("draft");
    make(&draft)?;
    fs::rename(draft, path)
}
