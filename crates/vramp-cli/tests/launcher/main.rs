//! `vramp run` as a launcher, around programs that use no GPU.

mod allocators;
mod library;
mod signals;
mod start;
mod statistics;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

const VRAMP: &str = env!("CARGO_BIN_EXE_vramp");
/// What the library does when the program allocates.
const MARK: &str = r#"printf . >> "$VRAMP_MARKER""#;

/// A user's world: a home, a temporary folder, and a driver that loads and does nothing.
struct World(TempDir);

impl World {
    fn new() -> World {
        let world =
            World(tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir().unwrap());
        for folder in ["home", "tmp", "driver"] {
            fs::create_dir(world.path(folder)).unwrap();
            fs::set_permissions(world.path(folder), fs::Permissions::from_mode(0o700)).unwrap();
        }
        world.compile(&["-shared", "-xc", "/dev/null", "-o", "driver/libcuda.so.1"]);
        world
    }

    fn compile(&self, arguments: &[&str]) {
        assert!(Command::new("cc").args(arguments).current_dir(&self.0).status().unwrap().success());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_clear().env("PATH", env::var_os("PATH").unwrap());
        command.envs(
            [("HOME", "home"), ("TMPDIR", "tmp"), ("LD_LIBRARY_PATH", "driver")]
                .map(|v| (v.0, self.path(v.1))),
        );
        command
    }

    fn run(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(VRAMP);
        command.arg("run").args(arguments);
        command
    }

    fn shell(&self, flags: &[&str], script: &str) -> Command {
        self.run(&[flags, &["--", "sh", "-c", script]].concat())
    }
}

/// Standard output and standard error of a command that must succeed.
fn succeeds(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let (out, err) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success(), "{}: {err}", output.status);
    (out, err)
}
