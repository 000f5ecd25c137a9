//! Runs the program as a child for which the launcher stands in: what is done to the launcher
//! happens to the child, and the launcher stops and ends as the child does.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, io, iter};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, c_int};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitId, WaitIdOptions};

use super::inherited;
use super::signals::{self, Received};

/// How the program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    Killed(c_int),
}

impl Ending {
    /// Ends this process in the same way. A shell leaves a loop on Ctrl-C only if it sees the signal.
    pub fn imitate(self) -> ExitCode {
        match self {
            Ending::Exited(status) => ExitCode::from(status),
            Ending::Killed(signal) => {
                // A core of the launcher would overwrite the program's.
                let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
                queue_for_self(signal);
                signals::admit(signal);
                // The first process of a container cannot kill itself.
                ExitCode::from(128 + signal as u8)
            }
        }
    }
}

/// Whether the name is taken as it is, and not looked up in `PATH`.
pub fn is_path(program: &Path) -> bool {
    program.as_os_str().as_bytes().contains(&b'/')
}

/// Fails if the program is plainly missing. Whether it can run is for [`Child::spawn`] to learn.
pub fn find(program: &Path, search_path: Option<&OsStr>) -> io::Result<()> {
    match search_path {
        _ if is_path(program) => program.metadata().map(drop),
        Some(list) if !env::split_paths(list).any(|folder| folder.join(program).is_file()) => {
            Err(io::Error::new(io::ErrorKind::NotFound, "no such program"))
        }
        _ => Ok(()),
    }
}

/// The running program. It shares the launcher's process group, and so its terminal.
pub struct Child {
    pid: Pid,
}

enum State {
    Running,
    Stopped(c_int),
    Ended(Ending),
}

impl Child {
    /// Starts the program. The caller has blocked all signals.
    pub fn spawn(command: &mut Command) -> io::Result<Child> {
        // While this is ignored, the kernel throws a child's status away.
        signals::set_ignored(SIGCHLD, false);
        let launcher = process::getpid();
        let prepare = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(launcher) {
                return Err(rustix::io::Errno::SRCH.into());
            }
            // SAFETY: this closure is the last thing to run before `exec`.
            unsafe { inherited::restore() };
            Ok(())
        };
        // SAFETY: the closure makes system calls only; it neither locks nor allocates.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        Ok(Child { pid: Pid::from_child(&child) })
    }

    pub fn id(&self) -> u32 {
        self.pid.as_raw_nonzero().get().unsigned_abs()
    }

    /// Passes signals on until the program ends.
    pub fn supervise(self) -> io::Result<Ending> {
        let mut asked_to_stop = false;
        loop {
            for received in signals::take(true).into_iter().chain(iter::from_fn(|| signals::take(false))) {
                match received.signal {
                    SIGTSTP | SIGTTIN | SIGTTOU => asked_to_stop = true,
                    SIGCONT => asked_to_stop = false,
                    _ => {}
                }
                if self.has_missed(received) {
                    signals::send(self.pid.as_raw_nonzero().get(), received.signal);
                }
            }
            match self.state()? {
                State::Ended(ending) => {
                    process::waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED)?;
                    return Ok(ending);
                }
                // Some programs answer Ctrl-Z by tidying the screen and then stopping themselves.
                State::Stopped(SIGSTOP) if asked_to_stop => self.stop_too(SIGTSTP)?,
                // Whoever froze the child alone will wake it alone, and would leave us asleep.
                State::Stopped(SIGSTOP) | State::Running => {}
                State::Stopped(signal) => self.stop_too(signal)?,
            }
        }
    }

    /// Whether a signal to the launcher is meant for the child, which has not had it too.
    fn has_missed(&self, Received { signal, sender }: Received) -> bool {
        if let Some(sender) = sender {
            return ![self.pid, process::getpid()].map(Some).contains(&Pid::from_raw(sender));
        }
        let whole_group_had_it = match signal {
            SIGCHLD => return false,
            SIGINT | SIGQUIT | SIGTSTP | SIGTTIN | SIGTTOU | SIGWINCH => true,
            // A terminal that hangs up tells only the leader of its session.
            SIGHUP | SIGCONT => !leads_session(),
            _ => false,
        };
        !(whole_group_had_it && self.shares_group())
    }

    fn shares_group(&self) -> bool {
        // SAFETY: the calls take no pointers.
        unsafe { libc::getpgid(self.pid.as_raw_nonzero().get()) == libc::getpgrp() }
    }

    /// The child's state now. Looking does not use the report up.
    fn state(&self) -> io::Result<State> {
        let changes = WaitIdOptions::EXITED | WaitIdOptions::STOPPED;
        let peek = WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let Some(status) = process::waitid(WaitId::Pid(self.pid), changes | peek)? else {
            return Ok(State::Running);
        };
        Ok(match (status.exit_status(), status.terminating_signal(), status.stopping_signal()) {
            (Some(code), ..) => State::Ended(Ending::Exited(code as u8)),
            (_, Some(signal), _) => State::Ended(Ending::Killed(signal)),
            (.., Some(signal)) => State::Stopped(signal),
            _ => State::Running,
        })
    }

    /// Stops the launcher, so that the shell sees its job stop. The signal is queued before the last
    /// look at the child, since a `SIGCONT` after that point cancels it.
    fn stop_too(&self, signal: c_int) -> io::Result<()> {
        queue_for_self(signal);
        if let State::Stopped(_) = self.state()? {
            signals::admit(signal);
        }
        Ok(())
    }
}

fn leads_session() -> bool {
    // SAFETY: the calls take no pointers.
    unsafe { libc::getsid(0) == libc::getpid() }
}

/// Queues `signal` with its default action, for [`signals::admit`].
fn queue_for_self(signal: c_int) {
    signals::set_ignored(signal, false);
    signals::send(process::getpid().as_raw_nonzero().get(), signal);
}
