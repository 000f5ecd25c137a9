//! Gets a verdict on every case, from as many workers as that takes.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;
use vramp_io::SpillFile;

use crate::worker::{Request, Worker};
use crate::{CASES, Outcome, Progress, Verdict};

/// What the cases' files come to, with room to spare.
const FILE_BYTES: u64 = 256 << 20;

fn scratch_folder() -> Result<TempDir> {
    let places = [std::env::temp_dir(), "/var/tmp".into(), ".".into()];
    let make = |place| tempfile::Builder::new().prefix("vramp-selftest-").tempdir_in(place).ok();
    let is_fit = |folder: &TempDir| SpillFile::free_space(folder.path()).is_ok_and(|free| free >= FILE_BYTES);
    let found = places.iter().filter_map(make).find(is_fit);
    found.context("no folder for temporary files has 256 MiB free; set TMPDIR to one that has")
}

/// Runs the suite in processes from `worker`, which must call [`serve`](crate::serve), until `tell` breaks.
/// A case fails if it takes over `limit`. It is an error if the device does not open at all.
pub fn run(
    worker: impl Fn() -> Command,
    limit: Duration,
    mut tell: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<()> {
    let folder = scratch_folder()?;
    let start =
        |first| Worker::start(worker(), &Request::Cases { first, folder: folder.path().into() }, limit);
    let (first, subject) = start(0)?;
    let (mut idle, mut flow) = (Some(first), tell(Progress::Opened(subject)));
    for (index, &(name, _)) in CASES.iter().enumerate() {
        if flow.is_break() {
            break;
        }
        let began = Instant::now();
        let verdict = match idle.take().map_or_else(|| start(index).map(|(worker, _)| worker), Ok) {
            Err(error) => Verdict::Failed(format!("{error:#}")),
            Ok(mut worker) => match worker.verdict() {
                failed @ Verdict::Failed(_) => failed,
                verdict if index + 1 == CASES.len() => worker
                    .finish()
                    .map_or_else(|cause| Verdict::Failed(format!("at exit, {cause}")), |()| verdict),
                verdict => {
                    idle = Some(worker);
                    verdict
                }
            },
        };
        flow = tell(Progress::Ended(Outcome { name, verdict, seconds: began.elapsed().as_secs_f64() }));
    }
    Ok(())
}
