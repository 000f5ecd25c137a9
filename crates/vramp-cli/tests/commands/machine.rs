//! A machine to run the command on: a folder of its own, and no driver or the stand-in.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{self, LIBRARIES};

pub struct Machine(TempDir);

impl Machine {
    pub fn new() -> Machine {
        let machine = Machine(TempDir::new().unwrap());
        // A library that does not load hides any real driver.
        machine.write("libcuda.so.1", "");
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The command, with no driver.
    pub fn vramp(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_vramp"));
        command.args(arguments).current_dir(&self.0).env_clear();
        command.env("XDG_CACHE_HOME", self.0.path()).env("LD_LIBRARY_PATH", self.0.path());
        command
    }

    /// The command, with a stand-in GPU of `vram` bytes.
    pub fn vramp_on_standin(&self, vram: u64, arguments: &[&str]) -> Command {
        let mut command = self.vramp(arguments);
        command.env("LD_LIBRARY_PATH", &*LIBRARIES).env("STANDIN_VRAM_BYTES", vram.to_string());
        command
    }

    /// Builds a library from a C file beside this one, linked to the stand-in.
    pub fn library(&self, source: &str) -> PathBuf {
        let (mut cc, library) = (common::cc(), self.path("library.so"));
        cc.arg("-shared").arg(format!("../commands/{source}")).arg("-L").arg(&*LIBRARIES);
        common::succeed(cc.args(["-l:libcuda.so.1", "-o"]).arg(&library));
        library
    }
}

/// Standard output and standard error of a command that must end with `status`.
#[track_caller]
pub fn ends(status: i32, command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let (out, err) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!(output.status.code(), Some(status), "{}\n{out}{err}", output.status);
    assert!(!err.contains("stand-in:"), "{err}");
    (out, err)
}

/// The same, with standard output parsed.
#[track_caller]
pub fn ends_with_json(status: i32, command: &mut Command) -> (Value, String) {
    let (out, err) = ends(status, command.arg("--json"));
    (serde_json::from_str(&out).unwrap(), err)
}

#[track_caller]
pub fn assert_one_line(text: &str, words: &str) {
    assert!(text.lines().count() == 1 && text.starts_with("vramp: ") && text.contains(words), "{text}");
}

/// The command prints nothing but one line with `words`, on stderr.
#[track_caller]
pub fn assert_refused(status: i32, command: &mut Command, words: &str) {
    let (out, err) = ends(status, command);
    assert_eq!(out, "");
    assert_one_line(&err, words);
}
