//! Unpacks the preload library, and proves in a child process that the dynamic linker takes it.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, ensure};

use crate::message::cause;
use crate::run::{Environment, unpack};

/// The library's path, if it loads.
pub fn examine(environment: &Environment) -> Result<PathBuf> {
    let library = unpack(environment)?.library;
    let child = std::env::current_exe().and_then(|vramp| {
        let mut command = Command::new(vramp);
        command.args(["doctor", "--is-loaded"]).arg(&library);
        command.env("LD_PRELOAD", &library).env("LD_BIND_NOW", "1").output()
    });
    let child = child.map_err(|error| {
        anyhow!("cannot start vramp again to try its library: {}; check /proc and ulimit -u", cause(&error))
    })?;
    ensure!(
        child.status.success(),
        "{} does not load ({}); set XDG_CACHE_HOME to a folder that allows code, or build vramp on this machine",
        library.display(),
        String::from_utf8_lossy(&child.stderr).lines().next().unwrap_or(&child.status.to_string())
    );
    Ok(library)
}

/// Whether `library` is in this process. The linker goes on without a preload that fails, so a
/// child's success alone would prove nothing.
pub fn is_loaded(library: &Path) -> bool {
    CString::new(library.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: the path is a C string, and with `RTLD_NOLOAD` no code is loaded or run.
        !unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
    })
}
