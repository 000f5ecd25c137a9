//! The library as `vramp sdk` installs it, by itself and under `vramp run`.

#[allow(dead_code)]
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod graphs;
mod header;
mod programs;
mod sdk;
mod tasks;

use std::path::{Path, PathBuf};
use std::process::Command;

use common::succeed;
use tempfile::TempDir;

fn vramp() -> Command {
    let mut vramp = Command::new(env!("CARGO_BIN_EXE_vramp"));
    vramp.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    vramp
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A folder to work in, with a prefix that was moved after it was installed.
struct Sdk(TempDir);

impl Sdk {
    fn install() -> Sdk {
        let sdk = Sdk(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        succeed(vramp().args(["sdk", "--prefix"]).arg(sdk.path("first")));
        std::fs::rename(sdk.path("first"), sdk.path("sdk")).unwrap();
        sdk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn flags(&self) -> [String; 4] {
        let prefix = self.path("sdk").display().to_string();
        [
            format!("-I{prefix}/include"),
            format!("-L{prefix}/lib"),
            "-lvramp".into(),
            format!("-Wl,-rpath,{prefix}/lib"),
        ]
    }
}

/// The program that `variable` names, or else `name`, if it starts. CI skips no test.
fn tool(variable: &str, name: &str) -> Option<impl Fn() -> Command + use<>> {
    let program = std::env::var_os(variable).unwrap_or(name.into());
    if Command::new(&program).arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "{name} is missing");
        eprintln!("skipped: this test needs {name}");
        return None;
    }
    Some(move || Command::new(&program))
}
