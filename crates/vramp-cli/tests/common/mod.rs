//! Builds the stand-in driver and the C programs of `tests/programs`, and runs them with a time limit.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use tempfile::TempDir;

/// The budget that the programs size their buffers by.
pub const BUDGET: u64 = 16 << 20;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
const TIME_LIMIT: Duration = Duration::from_secs(90);
/// Has programs fail every turn of each driver call, which takes far longer.
const SWEEP: &str = "VRAMP_TEST_SWEEP";
const SWEEP_LIMIT: Duration = Duration::from_secs(6 * 3600);

pub fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn cc() -> Command {
    let mut cc = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    cc.current_dir(SOURCES).args(["-std=gnu11", "-D_GNU_SOURCE", "-O1", "-g", "-fPIC", "-Wall", "-Wextra"]);
    cc.args(["-Werror", "-pthread"]).arg(format!("-DBUDGET=((size_t){BUDGET})"));
    cc
}

/// Cargo builds a `cdylib` for no test, so this asks for it.
fn build_standin() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--package", "vramp-standin", "--message-format", "json-render-diagnostics"]);
    cargo.current_dir(SOURCES).arg("--target-dir").arg(Path::new(SCRATCH).join("standin"));
    let messages = succeed(&mut cargo);
    let library = serde_json::Deserializer::from_slice(&messages)
        .into_iter::<serde_json::Value>()
        .map(|message| message.expect("cargo prints JSON"))
        .find(|message| message["target"]["name"] == "cuda_standin");
    library.expect("cargo reports the library")["filenames"][0].as_str().expect("it has a file").into()
}

/// A folder with `libcuda.so.1` and with all that the programs link or load.
pub static LIBRARIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(SCRATCH).join("programs");
    fs::create_dir_all(&folder).unwrap();
    // Files arrive by rename, so that another test process never sees half of one.
    let stage = TempDir::new_in(SCRATCH).unwrap();
    std::os::unix::fs::symlink(build_standin(), stage.path().join("libcuda.so.1")).unwrap();
    let parts: [(&str, &[&str]); 5] = [
        ("support.o", &["-c", "-O3", "support.c"]),
        ("loaded.o", &["-c", "driver.c"]),
        ("linked.o", &["-c", "-DLINKED", "driver.c"]),
        ("libplugin.so", &["-shared", "plugin.c", "-ldl"]),
        ("libinterposer.so", &["-shared", "-DINTERPOSER", "plugin.c", "-ldl"]),
    ];
    for (name, arguments) in parts {
        succeed(cc().args(arguments).arg("-o").arg(stage.path().join(name)));
    }
    for file in fs::read_dir(stage.path()).unwrap().map(Result::unwrap) {
        fs::rename(file.path(), folder.join(file.file_name())).unwrap();
    }
    folder
});

/// A compiled program, and the route by which it reaches the driver.
pub struct Program {
    folder: TempDir,
    route: &'static str,
}

/// How a run ended.
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The program reached its end, and nothing misused the driver.
    #[track_caller]
    pub fn assert_passed(&self) {
        let Outcome { status, stdout, stderr } = self;
        let clean = status.success() && stdout == "passed\n" && !stderr.contains("stand-in:");
        assert!(clean, "{status}\n{stdout}{stderr}");
    }
}

impl Program {
    /// Compiles `name`.c. `driver.h` lists the routes.
    pub fn build(name: &str, route: &'static str) -> Program {
        Program::build_with(name, route, &[])
    }

    /// Does the same with more flags.
    pub fn build_with(name: &str, route: &'static str, flags: &[String]) -> Program {
        let (folder, mut cc) = (TempDir::new_in(SCRATCH).unwrap(), cc());
        cc.arg(format!("{name}.c")).arg(LIBRARIES.join("support.o")).arg("-L").arg(&*LIBRARIES);
        if route.starts_with("linked") {
            cc.arg(LIBRARIES.join("linked.o")).args(["-l:libcuda.so.1", "-linterposer"]);
        } else {
            cc.arg(LIBRARIES.join("loaded.o"));
        }
        succeed(cc.args(flags).args(["-ldl", "-o"]).arg(folder.path().join("program")));
        Program { folder, route }
    }

    /// Runs it without vramp on a device of `vram` bytes.
    pub fn run_plain(&self, vram: u64) -> Outcome {
        self.run(Command::new(self.file("program")), vram)
    }

    /// Runs it under `vramp run` with `flags`, and gives the statistics if any were written.
    pub fn run_under_vramp(&self, vram: u64, flags: &[&str]) -> (Outcome, Option<serde_json::Value>) {
        let mut vramp = Command::new(env!("CARGO_BIN_EXE_vramp"));
        vramp
            .arg("run")
            .args(flags)
            .arg("--stats")
            .arg(self.file("stats"))
            .arg("--")
            .arg(self.file("program"));
        let outcome = self.run(vramp, vram);
        (outcome, fs::read(self.file("stats")).ok().and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// A file in the folder that it runs in.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `command`, with the route as one more argument, on a device of `vram` bytes.
    pub fn run(&self, mut command: Command, vram: u64) -> Outcome {
        let is_setting = |name: &str| name.starts_with("VRAMP_") && name != SWEEP;
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        let limit = if std::env::var_os(SWEEP).is_some() { SWEEP_LIMIT } else { TIME_LIMIT };
        command.arg(self.route).current_dir(self.folder.path()).process_group(0).stdin(Stdio::null());
        command.env("LD_LIBRARY_PATH", &*LIBRARIES).env("STANDIN_VRAM_BYTES", vram.to_string());
        command.env("XDG_CACHE_HOME", Path::new(SCRATCH).join("cache"));
        command
            .stdout(File::create(self.file("out")).unwrap())
            .stderr(File::create(self.file("err")).unwrap());

        let read = |name| String::from_utf8_lossy(&fs::read(self.file(name)).unwrap()).into_owned();
        let (mut child, start) = (command.spawn().unwrap(), Instant::now());
        while child.try_wait().unwrap().is_none() && start.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(5));
        }
        let hung = child.try_wait().unwrap().is_none();
        if hung {
            rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
        }
        let status = child.wait().unwrap();
        assert!(!hung, "{command:?} still ran after {limit:?}\n{}", read("err"));
        Outcome { status, stdout: read("out"), stderr: read("err") }
    }
}
