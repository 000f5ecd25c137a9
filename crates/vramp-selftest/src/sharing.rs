//! Memory that other processes can reach.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use vramp_device::{Key, Tier};

use crate::Verdict;
use crate::bench::{Bench, add_on_host, noise, optional};
use crate::worker::{Request, Worker};

const PEER_LIMIT: Duration = Duration::from_secs(30);

pub fn exported_frames(bench: &Bench) -> Result<()> {
    let (frame, bytes) = (bench.frame(Tier::Vram)?, noise(1, bench.unit));
    let start = bench.alias(frame)?;
    bench.write(start, &bytes)?;
    // SAFETY: the frame is the bench's, and in VRAM.
    let descriptor = optional(unsafe { bench.device.export_frame(frame) })?;
    rustix::fs::fstat(&descriptor).context("the descriptor is not open")?;
    drop(descriptor);
    bench.expect("a frame whose descriptor was closed", start, &bytes)
}

pub fn another_process(bench: &Bench) -> Result<()> {
    let ((start, key), mut wanted) =
        (optional(bench.device.create_shared(bench.unit))?, noise(1, bench.unit));
    bench.write(start, &wanted)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1));
    let (mut peer, _) = Worker::start(command, &Request::Peer { key: key.0 }, PEER_LIMIT)?;
    if let Verdict::Failed(cause) | Verdict::Skipped(cause) = peer.verdict() {
        bail!("in the other process, {cause}");
    }
    add_on_host(&mut wanted, &noise(2, bench.unit));
    bench.expect("memory that another process changed", start, &wanted)
}

/// The other process's part.
pub fn peer(bench: &Bench, key: &Key) -> Result<()> {
    let start = bench.device.open_shared(key, bench.unit)?;
    bench.expect("the shared memory", start, &noise(1, bench.unit))?;
    bench.add(start, bench.filled(2)?.0, bench.unit, bench.stream)
}
