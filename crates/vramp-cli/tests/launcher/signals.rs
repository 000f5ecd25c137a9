//! Signals reach the program as if there were no launcher.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, c_int};
use rustix::pty::{self, OpenptFlags};

use crate::{World, succeeds};

const PATIENCE: Duration = Duration::from_secs(30);

impl World {
    fn signal_reporter(&self) -> Command {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launcher/report_signals.c");
        self.compile(&[source, "-o", "report_signals"]);
        self.run(&["--quiet", "./report_signals"])
    }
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
