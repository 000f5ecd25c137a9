//! `vramp run` as a launcher, around programs that use no GPU.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, c_int};
use rustix::pty::{self, OpenptFlags};
use tempfile::TempDir;

const VRAMP: &str = env!("CARGO_BIN_EXE_vramp");
const PATIENCE: Duration = Duration::from_secs(30);
const NOTHING_INTERCEPTED: &str = "no CUDA allocation was intercepted";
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

    fn signal_reporter(&self) -> Command {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launcher_programs/report_signals.c");
        self.compile(&[source, "-o", "report_signals"]);
        self.run(&["--quiet", "./report_signals"])
    }
}

/// Standard output and standard error of a command that must succeed.
fn succeeds(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let (out, err) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success(), "{}: {err}", output.status);
    (out, err)
}

#[track_caller]
fn assert_refused(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(status), 1), "{message}");
    assert!(message.starts_with("vramp: ") && message.contains(words), "{message}");
    assert_eq!(output.stdout, b"");
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The kernel's letter for a process's state; `X` once it is gone.
fn state(pid: u32) -> char {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").and_then(|(_, fields)| fields.chars().next()).unwrap_or('X')
}

fn send(pid: u32, signal: c_int) {
    // SAFETY: the call takes no pointers.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}

/// A launcher at work around the signal reporter.
struct Job {
    launcher: Child,
    program: u32,
    lines: Receiver<String>,
}

impl Job {
    fn start(command: &mut Command) -> Job {
        let mut launcher = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(launcher.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let program = lines.recv_timeout(PATIENCE).unwrap().parse().unwrap();
        Job { launcher, program, lines }
    }

    /// Starts the job as the leader of a new terminal's session, and returns the keyboard too.
    fn start_on_terminal(command: &mut Command) -> (Job, File) {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = pty::openpt(flags).unwrap();
        pty::unlockpt(&keyboard).unwrap();
        command.stdin(pty::ioctl_tiocgptpeer(&keyboard, flags).unwrap());
        let take_terminal = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: the closure makes system calls only.
        (Job::start(unsafe { command.pre_exec(take_terminal) }), keyboard.into())
    }

    #[track_caller]
    fn assert_got(&self, signal: c_int, from: &str) {
        assert_eq!(self.lines.recv_timeout(PATIENCE), Ok(format!("{signal} from {from}")));
    }

    #[track_caller]
    fn assert_forwards(&self, signal: c_int) {
        send(self.launcher.id(), signal);
        self.assert_got(signal, "a process");
    }

    fn end(&mut self) -> ExitStatus {
        wait_until(|| self.launcher.try_wait().unwrap().is_some());
        self.launcher.wait().unwrap()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.launcher.kill();
        let _ = self.launcher.wait();
    }
}

#[test]
fn arguments_streams_and_status_pass_through() {
    let world = World::new();
    world.write("input", "in\n");
    let script = r#"cat; printf '[%s]' "$@"; echo err >&2; exit 42"#;
    let mut command = world.run(&["--quiet", "sh", "-c", script, "sh", "--vram", "", "--", "--help"]);
    let output = command.stdin(File::open(world.path("input")).unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert_eq!(String::from_utf8_lossy(&output.stdout), "in\n[--vram][][--][--help]");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "err\n");
    assert_eq!(fs::read_dir(world.path("tmp")).unwrap().count(), 0, "the marker was left behind");
}

#[test]
fn the_program_inherits_the_same_descriptors() {
    let world = World::new();
    let open_in = |launcher: &str| {
        let script = format!("{launcher} sh -c 'ls /proc/$$/fd; true' <&- 7</dev/null");
        succeeds(world.command("sh").args(["-c", &script, VRAMP])).0
    };
    assert_eq!(open_in(r#""$0" run"#), open_in(""));
}

#[test]
fn flags_become_variables_and_win_over_them() {
    let world = World::new();
    let script = r#"echo "$VRAMP_VRAM $VRAMP_HOST $VRAMP_QUIET $VRAMP_STATS $VRAMP_KEEP_ALLOCATOR""#;
    let mut command =
        world.shell(&["--vram", "1 gb", "--quiet", "--stats=s.json", "--keep-allocator"], script);
    let (out, _) = succeeds(command.env("VRAMP_VRAM", "junk").env("VRAMP_HOST", "25%"));
    assert_eq!(out, format!("1073741824 25% 1 {} 1\n", world.path("s.json").display()));
}

#[test]
fn the_policy_reaches_the_program_and_a_wrong_one_is_refused() {
    let world = World::new();
    let echo = |flags| world.shell(flags, r#"echo "$VRAMP_POLICY""#);
    assert_eq!(succeeds(echo(&["--policy", "LRU"]).env("VRAMP_POLICY", "junk")).0, "lru\n");
    assert_eq!(succeeds(echo(&[]).env("VRAMP_POLICY", "lru")).0, "lru\n");
    assert_refused(&mut echo(&["--policy", "fifo"]), 2, "write predict or lru");
    assert_refused(echo(&[]).env("VRAMP_POLICY", "fifo"), 125, "VRAMP_POLICY");
}

#[test]
fn bad_input_gets_one_line_and_starts_nothing() {
    let world = World::new();
    let echo = |flags| world.shell(flags, "echo started");
    assert_refused(&mut echo(&["--vram", "lots"]), 2, "--vram: \"lots\" is not a size");
    assert_refused(&mut echo(&["--vram", "-1G"]), 2, "not a size");
    assert_refused(&mut echo(&["--vram", "1\n2"]), 2, "not a size");
    assert_refused(&mut echo(&["--vram", "12"]), 2, "12GiB");
    assert_refused(&mut echo(&["--vram", "1MiB"]), 2, "minimum of 16 MiB");
    assert_refused(&mut echo(&["--host", "200%"]), 2, "--host");
    assert_refused(&mut echo(&["--vrm", "1G"]), 2, "did you mean '--vram'?");
    assert_refused(&mut world.run(&[]), 2, "PROGRAM");
    assert_refused(world.command(VRAMP).arg("rum"), 2, "did you mean 'run'?");
    for variable in ["VRAMP_VRAM", "VRAMP_HOST", "VRAMP_QUIET", "VRAMP_KEEP_ALLOCATOR"] {
        assert_refused(echo(&[]).env(variable, "12"), 125, variable);
    }
    for file in ["missing/s.json", "home", "new/", "driver/libcuda.so.1/s.json"] {
        assert_refused(&mut world.shell(&["--stats", file], "echo started"), 125, "cannot write statistics");
    }
}

#[test]
fn a_program_that_cannot_start_gets_the_shells_status() {
    let world = World::new();
    world.write("train.py", "");
    world.write("orphan", "#!/no/such/interpreter\n");
    fs::set_permissions(world.path("orphan"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_refused(&mut world.run(&["no-such-program"]), 127, "PATH");
    assert_refused(&mut world.run(&["./no-such-program"]), 127, "check the path");
    assert_refused(&mut world.run(&["train.py"]), 127, "write ./train.py");
    assert_refused(&mut world.run(&["./orphan"]), 127, "interpreter is missing");
    assert_refused(&mut world.run(&["./train.py"]), 126, "permission denied");
    assert_refused(&mut world.run(&["./home"]), 126, "permission denied");
}

#[test]
fn a_driver_that_does_not_load_is_named() {
    let world = World::new();
    // A broken file hides a real driver too, so this holds on a machine that has one.
    world.write("driver/libcuda.so.1", "not a library");
    assert_refused(&mut world.shell(&[], "echo started"), 125, "driver");
}

#[test]
fn the_library_is_loaded_once_and_before_the_users() {
    let world = World::new();
    let script = r#"grep -q libvramp_preload.so /proc/$$/maps && echo "$LD_PRELOAD""#;
    let mut nested = world.shell(&["--quiet", VRAMP, "run"], script);
    let (out, err) = succeeds(nested.env("LD_PRELOAD", "libm.so.6"));
    let (ours, theirs) = out.split_once(':').unwrap();
    assert!(Path::new(ours).starts_with(world.path("home/.cache/vramp")), "{ours}");
    assert_eq!((theirs, err.as_str()), ("libm.so.6\n", ""));
}

#[test]
fn a_run_without_allocations_says_so_and_writes_zeros() {
    let world = World::new();
    fs::create_dir(world.path("50%p")).unwrap();
    let (pid, err) =
        succeeds(world.shell(&["--stats", "%p.json"], "cd /; echo $$").current_dir(world.path("50%p")));
    assert!(err.contains(NOTHING_INTERCEPTED) && err.lines().count() == 1, "{err}");
    let json = fs::read(world.path(&format!("50%p/{}.json", pid.trim()))).unwrap();
    let stats: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let fields = "peak_live_bytes peak_held_bytes peak_host_bytes bytes_in bytes_out disk_read_bytes \
                  disk_written_bytes stall_seconds";
    for field in fields.split(' ') {
        assert_eq!(stats[field].as_f64(), Some(0.0), "{field}");
    }
}

#[test]
fn an_allocation_silences_every_enclosing_launcher() {
    let world = World::new();
    let script = format!(r#"{MARK}; echo real > "$VRAMP_STATS""#);
    let (_, err) = succeeds(&mut world.shell(&["--stats", "s.json", VRAMP, "run"], &script));
    assert_eq!((err, fs::read_to_string(world.path("s.json")).unwrap()), ("".into(), "real\n".into()));
}

#[test]
fn old_statistics_never_pass_for_new_ones() {
    let world = World::new();
    world.write("s.json", "old");
    let status = world.shell(&["--stats", "s.json"], &format!("{MARK}; kill -KILL $$")).status().unwrap();
    assert_eq!(status.signal(), Some(SIGKILL));
    assert_eq!(fs::read_to_string(world.path("s.json")).unwrap(), "");
}

#[test]
fn the_launcher_dies_by_the_programs_signal() {
    let world = World::new();
    for signal in [SIGTERM, SIGPIPE, libc::SIGSEGV, libc::SIGRTMIN()] {
        let status = world.shell(&["--quiet"], &format!("ulimit -c 0; kill -{signal} $$")).status().unwrap();
        assert_eq!((status.signal(), status.core_dumped()), (Some(signal), false));
    }
    assert_eq!(fs::read_dir(world.path("tmp")).unwrap().count(), 0, "a marker was left behind");
}

#[test]
fn ignored_and_blocked_signals_stay_as_inherited() {
    let world = World::new();
    let grep = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"];
    for ignored in [&[][..], &[SIGHUP, SIGINT, SIGPIPE, SIGCHLD]] {
        let report = |command: &mut Command| {
            // SAFETY: the closure makes system calls only, on a set that it owns.
            let command = unsafe {
                command.pre_exec(move || {
                    let mut blocked = std::mem::zeroed();
                    libc::sigaddset(&mut blocked, SIGUSR1);
                    libc::sigprocmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
                    ignored.iter().for_each(|&signal| _ = libc::signal(signal, libc::SIG_IGN));
                    Ok(())
                })
            };
            succeeds(command).0
        };
        assert_eq!(report(&mut world.run(&grep)), report(world.command(grep[0]).args(&grep[1..])));
    }
}

#[test]
fn signals_to_the_launcher_reach_the_program() {
    let world = World::new();
    let mut job = Job::start(&mut world.signal_reporter());
    for signal in [SIGINT, SIGUSR1, libc::SIGRTMIN(), SIGTERM] {
        job.assert_forwards(signal);
    }
    assert_eq!(job.end().code(), Some(3));
}

#[test]
fn ctrl_c_and_a_hangup_arrive_once() {
    let world = World::new();
    let (mut job, mut keyboard) = Job::start_on_terminal(&mut world.signal_reporter());
    // The launcher sleeps until the program has taken the signal, so a second one could not merge with it.
    send(job.launcher.id(), SIGSTOP);
    wait_until(|| state(job.launcher.id()) == 'T');
    keyboard.write_all(b"\x03").unwrap();
    job.assert_got(SIGINT, "the terminal");
    send(job.launcher.id(), SIGCONT);
    job.assert_forwards(SIGUSR1);
    drop(keyboard);
    job.assert_got(SIGHUP, "a process");
    assert_eq!(job.end().code(), Some(3));
}

#[test]
fn the_launcher_stops_and_goes_on_with_the_program() {
    let world = World::new();
    let job = Job::start(world.signal_reporter().process_group(0));
    for stopped in [job.launcher.id(), job.program] {
        send(stopped, SIGTSTP);
        wait_until(|| state(job.launcher.id()) == 'T' && state(job.program) == 'T');
        send(job.launcher.id(), SIGCONT);
        job.assert_forwards(SIGUSR1);
    }
}

#[test]
fn freezing_the_program_alone_leaves_the_launcher_awake() {
    let world = World::new();
    let job = Job::start(world.signal_reporter().process_group(0));
    send(job.program, SIGSTOP);
    wait_until(|| state(job.program) == 'T' && state(job.launcher.id()) != 'R');
    send(job.program, SIGCONT);
    job.assert_forwards(SIGUSR1);
}

#[test]
fn the_program_does_not_outlive_a_killed_launcher() {
    let world = World::new();
    let mut job = Job::start(&mut world.signal_reporter());
    send(job.launcher.id(), SIGKILL);
    assert_eq!(job.end().signal(), Some(SIGKILL));
    wait_until(|| matches!(state(job.program), 'X' | 'Z'));
}

#[test]
fn ranks_that_start_together_all_load_the_library() {
    let world = World::new();
    let start = |_| {
        let mut rank = world.shell(&["--quiet"], "grep -q libvramp_preload.so /proc/$$/maps");
        rank.spawn().unwrap()
    };
    for mut rank in (0..8).map(start).collect::<Vec<_>>() {
        assert!(rank.wait().unwrap().success());
    }
}

#[test]
fn an_unfit_home_is_passed_over_and_a_damaged_library_replaced() {
    let world = World::new();
    fs::create_dir(world.path("my home")).unwrap();
    let library = || {
        let mut command = world.shell(&["--quiet"], r#"printf %s "$LD_PRELOAD""#);
        PathBuf::from(succeeds(command.env("HOME", world.path("my home"))).0)
    };
    let path = library();
    assert!(path.starts_with(world.path("tmp")), "{path:?}");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert!(fs::read(library()).unwrap() == whole);
}

#[test]
fn allocators_change_unless_they_are_kept() {
    let world = World::new();
    let outcome = |flags| {
        let mut command =
            world.shell(flags, &format!(r#"{MARK}; echo "$PYTORCH_CUDA_ALLOC_CONF ${{PYTHONPATH:+hook}}""#));
        succeeds(command.env("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"))
    };
    let (out, notice) = outcome(&[]);
    assert!(notice.contains("expandable_segments") && notice.lines().count() == 1, "{notice}");
    assert_eq!(out, " hook\n");
    assert_eq!(outcome(&["--quiet"]), (out, "".into()));
    assert_eq!(outcome(&["--keep-allocator"]), ("expandable_segments:True \n".into(), "".into()));
}

#[test]
fn nccl_registers_no_buffers() {
    let world = World::new();
    let mut command = world.shell(&["--quiet"], "echo $NCCL_GRAPH_REGISTER $NCCL_LOCAL_REGISTER");
    assert_eq!(succeeds(command.env("NCCL_LOCAL_REGISTER", "1")).0, "0 0\n");
}

fn python() -> Option<String> {
    let python = env::var("VRAMP_TEST_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    let found = Command::new(python).args(["-c", "import sys; print(sys.executable)"]).output();
    String::from_utf8(found.inspect_err(|_| eprintln!("skipped: there is no Python")).ok()?.stdout).ok()
}

#[test]
fn pytorch_gets_the_options_that_it_knows_whenever_the_program_sets_its_own() {
    const OURS: &str = "garbage_collection_threshold:1e-9,per_process_memory_fraction:0.9999";
    let (Some(python), world) = (python(), World::new()) else { return };
    let package = "import os, types\n\
                   show = lambda: print(os.environ.get('PYTORCH_CUDA_ALLOC_CONF', os.environ.get('PYTORCH_ALLOC_CONF')))\n\
                   _C = types.SimpleNamespace(_cuda_init=show, _accelerator_setAllocatorSettings=print)";
    for (version, library) in [("new", "parsePerProcessMemoryFraction"), ("old", "")] {
        world.write(&format!("{version}/torch/__init__.py"), package);
        world.write(&format!("{version}/torch/lib/libc10_cuda.so"), library);
    }
    let settings = |version, script: &str| {
        let script = format!("import os, torch\n{script}");
        succeeds(world.run(&["--quiet", python.trim(), "-c", &script]).env("PYTHONPATH", world.path(version)))
            .0
    };
    let late = |value| format!("os.environ['PYTORCH_CUDA_ALLOC_CONF'] = '{value}'; torch._C._cuda_init()");
    assert_eq!(settings("new", "torch.show()"), format!("max_split_size_mb:21,{OURS}\n"));
    world.write("new/torch/lib/libc10.so", "parseLargeSegmentSize");
    let smaller = format!("large_segment_size_mb:16,max_split_size_mb:17,{OURS}\n");
    assert_eq!(settings("new", "torch.show()"), smaller);
    assert_eq!(settings("old", "torch.show()"), "None\n");
    let own = late("expandable_segments:True, max_split_size_mb:64");
    assert_eq!(settings("new", &own), format!("max_split_size_mb:64,{OURS}\n"));
    assert_eq!(settings("old", &own), "max_split_size_mb:64\n");
    assert_eq!(settings("new", &late("backend:cudaMallocAsync")), "backend:cudaMallocAsync\n");
    assert_eq!(settings("old", &late(smaller.trim())), "\n");
    let call = "torch._C._accelerator_setAllocatorSettings('expandable_segments:True')";
    assert_eq!(settings("new", call), smaller);
}

#[test]
fn python_gets_the_cupy_hook_and_keeps_its_own_sitecustomize() {
    let Some(python) = python() else { return };
    let world = World::new();
    world.write("site/cupy/__init__.py", "from . import cuda");
    world.write("site/cupy/cuda.py", "malloc_async = 'async'\nchosen = []\nset_allocator = chosen.append");
    world.write("broken/cupy.py", "");
    let outcome = |path, script| {
        succeeds(world.run(&["--quiet", python.trim(), "-c", script]).env("PYTHONPATH", world.path(path)))
    };
    let script = "import importlib.util, sys\n\
                  importlib.util.find_spec('cupy')\n\
                  print('cupy' in sys.modules, any('vramp-python' in entry for entry in sys.path))\n\
                  import cupy.cuda\n\
                  print(cupy.cuda.chosen, type(cupy.__loader__).__name__)";
    let report = "False False\n['async'] SourceFileLoader\n";
    assert_eq!(outcome("site", script), (report.into(), "".into()));
    world.write("site/sitecustomize.py", "print('mine')");
    assert_eq!(outcome("site", script), (format!("mine\n{report}"), "".into()));
    assert!(outcome("broken", "import cupy").1.starts_with("vramp: CuPy stays on its own pool"));
}
