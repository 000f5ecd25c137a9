//! The process that touches the device, and how it is spoken to: one request in, lines of JSON out.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};
use vramp_device::{Device, Key};

use crate::bench::{Bench, Lacks};
use crate::{CASES, Subject, Verdict, sharing};

/// How long a worker gets to go. One that is stuck in the kernel is then left behind.
const LONGEST_EXIT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Runs the cases from `first`, up to the first that fails.
    Cases { first: usize, folder: PathBuf },
    /// Is the other end of the case about shared memory.
    Peer { key: [u64; 8] },
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Opened(Subject),
    Ended(Verdict),
}

fn send(reply: &Reply) {
    // It starts a line of its own, whatever a driver has printed.
    let line = format!("\n{}\n", serde_json::to_string(reply).unwrap_or_default());
    _ = io::stdout().write_all(line.as_bytes());
}

/// Ends the process at once, since nothing that it holds can be trusted to let go.
fn fail(cause: String) -> ! {
    send(&Reply::Ended(Verdict::Failed(cause)));
    // SAFETY: the call takes no memory, and the reply is out.
    unsafe { libc::_exit(1) }
}

/// Is a worker, on the device that `open` gives. The program's own command line must lead here again.
pub fn serve(open: impl FnOnce() -> Result<Arc<dyn Device>>) {
    _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    _ = rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    std::panic::set_hook(Box::new(|panic| fail(panic.to_string().replace('\n', " "))));
    work(open).unwrap_or_else(|error| fail(format!("{error:#}")));
}

fn work(open: impl FnOnce() -> Result<Arc<dyn Device>>) -> Result<()> {
    let (request, device) = (serde_json::from_reader(io::stdin())?, open()?);
    let info = device.info();
    send(&Reply::Opened(Subject { backend: info.backend.into(), device: info.name.clone() }));
    let run = |folder: PathBuf, case: &dyn Fn(&Bench) -> Result<()>| {
        let bench = Bench::new(device.clone(), folder)?;
        let verdict = match case(&bench) {
            Ok(()) => Verdict::Passed,
            Err(error) => Verdict::Skipped(error.downcast::<Lacks>()?.0),
        };
        bench.clear().context("cleaning up").map(|()| send(&Reply::Ended(verdict)))
    };
    match request {
        Request::Cases { first, folder } => {
            CASES.iter().skip(first).try_for_each(|(_, case)| run(folder.clone(), case))
        }
        Request::Peer { key } => run(PathBuf::new(), &|bench| sharing::peer(bench, &Key(key))),
    }
}

/// A worker, seen from outside. It does not outlive this.
pub struct Worker {
    child: Child,
    replies: mpsc::Receiver<Reply>,
    limit: Duration,
}

impl Worker {
    /// Waits until it has opened its device. That, and each case, may take `limit`.
    pub fn start(mut command: Command, request: &Request, limit: Duration) -> Result<(Worker, Subject)> {
        let request = serde_json::to_vec(request)?;
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.context("cannot start a process")?;
        // If it has died already, the first wait says how.
        _ = child.stdin.take().map(|mut input| input.write_all(&request));
        let (output, (post, replies)) = (child.stdout.take().context("it has no output")?, mpsc::channel());
        let mut worker = Worker { child, replies, limit };
        std::thread::Builder::new().spawn(move || {
            let lines = BufReader::new(output).split(b'\n').map_while(io::Result::ok);
            lines.filter_map(|line| serde_json::from_slice(&line).ok()).all(|reply| post.send(reply).is_ok())
        })?;
        match worker.reply() {
            Ok(Reply::Opened(subject)) => Ok((worker, subject)),
            Ok(Reply::Ended(Verdict::Failed(cause))) => bail!("{cause}"),
            Ok(_) => bail!("the worker did not open its device"),
            Err(cause) => bail!("while opening the device, {cause}; check the driver with vramp doctor"),
        }
    }

    /// Waits for the end of its next case.
    pub fn verdict(&mut self) -> Verdict {
        match self.reply() {
            Ok(Reply::Ended(verdict)) => verdict,
            Ok(Reply::Opened(_)) => Verdict::Failed("the worker started again".into()),
            Err(cause) => Verdict::Failed(cause),
        }
    }

    /// Lets it end by itself, as a program would after its last case.
    pub fn finish(mut self) -> Result<(), String> {
        match self.end_within(self.limit) {
            Some(status) if status.success() => Ok(()),
            status => Err(self.loss(status)),
        }
    }

    fn reply(&mut self) -> Result<Reply, String> {
        self.replies.recv_timeout(self.limit).map_err(|why| {
            let status = (why == mpsc::RecvTimeoutError::Disconnected).then(|| self.end_within(LONGEST_EXIT));
            self.loss(status.flatten())
        })
    }

    fn loss(&self, status: Option<std::process::ExitStatus>) -> String {
        match status {
            Some(status) => format!("the process crashed ({status})"),
            None => format!("the process hung for {} s", self.limit.as_secs()),
        }
    }

    fn end_within(&mut self, limit: Duration) -> Option<std::process::ExitStatus> {
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.child.try_wait().ok().flatten()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        self.end_within(LONGEST_EXIT);
    }
}
