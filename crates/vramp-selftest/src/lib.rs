//! One conformance suite for every back end: the promises of a device, and then the runtime over it.
//!
//! [`run`] never touches the device. It starts a worker process, which calls [`serve`], and starts
//! another after each failure, so a crash or a hang costs one case.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.

mod bench;
mod graphs;
mod kernels;
mod memory;
mod rig;
mod runtime;
mod sharing;
mod streams;
mod supervisor;
mod tasks;
mod worker;

use serde::{Deserialize, Serialize};
pub use supervisor::run;
pub use worker::serve;

type Case = fn(&bench::Bench) -> anyhow::Result<()>;

/// Each relies only on what those before it have checked, so the first failure is the telling one.
const CASES: &[(&str, Case)] = &[
    ("device: description", memory::description),
    ("memory: reservations", memory::reservations),
    ("memory: copies", memory::copies),
    ("memory: aliases", memory::aliases),
    ("memory: remapping", memory::remapping),
    ("memory: runs of frames", memory::runs),
    ("memory: host frames", memory::host_frames),
    ("memory: host frames in place of VRAM", memory::host_remapping),
    ("memory: mailboxes", memory::mailboxes),
    ("memory: kinds", memory::kinds),
    ("memory: running out", memory::running_out),
    ("kernels: hash", kernels::hash),
    ("kernels: strided copy", kernels::strided),
    ("kernels: reductions", kernels::reductions),
    ("streams: order", streams::order),
    ("streams: events", streams::events),
    ("streams: waits", streams::waits),
    ("streams: destruction", streams::destruction),
    ("streams: timers", streams::timers),
    ("streams: threads", streams::threads),
    ("sharing: exported frames", sharing::exported_frames),
    ("sharing: another process", sharing::another_process),
    ("graphs: capture", graphs::capture),
    ("graphs: branches", graphs::branches),
    ("graphs: updates", graphs::updates),
    ("graphs: remapping", graphs::remapping),
    ("runtime: heap", runtime::heap),
    ("runtime: paging through host memory", runtime::host_paging),
    ("runtime: paging through disk", runtime::disk_paging),
    ("runtime: oversize launches", runtime::oversize),
    ("runtime: full tiers", runtime::full_tiers),
    ("runtime: files", runtime::files),
    ("runtime: reductions", runtime::reductions),
    ("runtime: graph cache", runtime::graph_cache),
    ("runtime: tasks", tasks::singly),
    ("runtime: scopes of tasks", tasks::in_a_scope),
];

/// The device under test.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    /// Its back end.
    pub backend: String,
    /// The product's name.
    pub device: String,
}

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", content = "reason", rename_all = "lowercase")]
pub enum Verdict {
    /// Every promise was kept.
    Passed,
    /// The back end says that it lacks what the case is about.
    Skipped(String),
    /// A wrong result, an error, a crash or a hang.
    Failed(String),
}

/// A case that has ended.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// What it is about.
    pub name: &'static str,
    /// How it ended.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// How long it took.
    pub seconds: f64,
}

/// What [`run`] tells as it goes.
#[derive(Clone, Debug)]
pub enum Progress {
    /// The device is open. This comes once, and first.
    Opened(Subject),
    /// A case has ended.
    Ended(Outcome),
}
