//! The graph cache on the stand-in driver: a C program's own graphs, and the runtime's captures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::Arc;

use vramp_device::cpu::CpuDevice;
use vramp_device::cuda::CudaDevice;
use vramp_device::{Addr, Device, Stream};
use vramp_runtime::graphs::Graph;
use vramp_runtime::{Config, Error, Result, Runtime};

use crate::Sdk;
use crate::common::{BUDGET, Program};

const CARD: u64 = 256 << 20;
const WORD: u64 = 8;

#[test]
fn a_programs_own_graphs_are_cached_with_and_without_the_preload() {
    let sdk = Sdk::install();
    let program = Program::build_with("graph/cache", "lookup5", &sdk.flags());
    program.run_plain(CARD).assert_passed();
    let (outcome, stats) = program.run_under_vramp(CARD, &[]);
    outcome.assert_passed();
    // Three executables of 400 nodes, and a full cache, are the most that there can have been at once.
    let charge = stats.unwrap()["unpaged_bytes"].as_u64().unwrap();
    assert!((1 << 20..5 << 20).contains(&charge), "{charge}");

    let mut captures = Command::new(std::env::current_exe().unwrap());
    captures.args(["--exact", "graphs::captures"]);
    let outcome = program.run(captures, CARD);
    let is_clean = outcome.stdout.contains("1 passed") && !outcome.stderr.contains("stand-in:");
    assert!(outcome.status.success() && is_clean, "{}{}", outcome.stdout, outcome.stderr);
}

#[test]
fn the_cpu_back_end_says_that_it_has_no_graphs() -> Result<()> {
    let runtime = Runtime::new(Arc::new(CpuDevice::new(CARD, 2 << 20)?), Config::new(BUDGET, 0))?;
    // SAFETY: there are no lanes.
    let error = unsafe { runtime.capture(&[], |_| Ok(())) }.err().unwrap();
    assert!(error.to_string().contains("cpu back end has no graphs"), "{error}");
    Ok(())
}

struct Rig {
    runtime: Runtime,
    gpu: Arc<CudaDevice>,
    lanes: [Stream; 3],
    words: Addr,
}

impl Rig {
    fn new() -> Result<Rig> {
        let gpu = Arc::new(CudaDevice::open(0)?);
        let (lanes, words) = ([(); 3].map(|()| gpu.create_stream().unwrap()), gpu.create_mailbox(8 * WORD)?);
        Ok(Rig { runtime: Runtime::new(gpu.clone(), Config::new(BUDGET, CARD))?, gpu, lanes, words })
    }

    fn copy(&self, to: u64, from: u64, lane: usize) -> Result<()> {
        // SAFETY: both words are the mailbox's.
        Ok(unsafe {
            self.gpu.copy(self.words + to * WORD, self.words + from * WORD, WORD, self.lanes[lane])
        }?)
    }

    /// Hands word `from` on to word 7, through a word and a lane for each of `hops`.
    fn relay(&self, from: u64, hops: u64) -> Result<Graph> {
        // SAFETY: the lanes are the rig's.
        unsafe {
            self.runtime.capture(&self.lanes, |capture| {
                let (mut at, mut point) = (from, capture.mark(0)?);
                for hop in (0..hops).rev() {
                    let (lane, to) = ((hop as usize + 1) % 3, 7 - hop % 4);
                    capture.wait(lane, point)?;
                    self.copy(to, at, lane)?;
                    (at, point) = (to, capture.mark(lane)?);
                }
                Ok(())
            })
        }
    }

    /// Word 7 after a launch in which each word begins as its own number.
    fn play(&self, graph: &Graph) -> Result<u64> {
        let words = self.words as *mut [u64; 8];
        // SAFETY: the mailbox holds the words, and no work runs while the host uses them.
        unsafe {
            words.write(std::array::from_fn(|number| number as u64));
            self.runtime.launch_graph(graph, self.lanes[0].into(), &[])?;
            self.gpu.synchronize(self.lanes[0])?;
            Ok(words.read()[7])
        }
    }

    fn counts(&self) -> [u64; 4] {
        let stats = self.runtime.stats();
        [stats.graph_hits, stats.graph_updates, stats.graph_misses, stats.graph_evictions]
    }
}

/// The first test runs this one on the stand-in.
#[test]
fn captures() -> Result<()> {
    if std::env::var_os("STANDIN_VRAM_BYTES").is_none() {
        return Ok(());
    }
    let rig = Rig::new()?;
    let (one, two) = (rig.relay(1, 4)?, rig.relay(2, 4)?);
    for _ in 0..3 {
        assert_eq!([rig.play(&one)?, rig.play(&two)?], [1, 2]);
    }
    assert_eq!((rig.counts(), one.nodes()), ([4, 1, 2, 0], 4));
    assert!(Rig::new()?.play(&one).unwrap_err().to_string().contains("device that captured it"));
    drop(one);
    assert_eq!((rig.play(&rig.relay(3, 4)?)?, rig.play(&two)?, rig.counts()), (3, 2, [6, 2, 2, 0]));

    // SAFETY: the lanes are the rig's.
    let fail = |how: &dyn Fn() -> Result<()>| unsafe {
        let failed =
            rig.runtime.capture(&rig.lanes, |capture| capture.enter(2).and(rig.copy(7, 0, 2)).and(how()));
        failed.err().unwrap()
    };
    assert_eq!(fail(&|| Err(Error::Broken)), Error::Broken);
    // SAFETY: the lane is the rig's.
    let waited = fail(&|| unsafe { rig.gpu.synchronize(rig.lanes[2]) }.or(Ok(()))).to_string();
    assert!(waited.contains("cannot be captured"), "{waited}");
    assert!(catch_unwind(AssertUnwindSafe(|| fail(&|| panic!("on purpose")))).is_err());
    assert_eq!(rig.play(&rig.relay(0, 3)?)?, 0);

    // With VRAM all in use, the cache stays within the page that it has been charged.
    // SAFETY: the lane is the rig's.
    unsafe { rig.runtime.allocate((2 * BUDGET).into(), Some(rig.lanes[0].into())) }?;
    for hops in 200..210 {
        assert_eq!(rig.play(&rig.relay(1, hops)?)?, 1);
    }
    let stats = rig.runtime.stats();
    assert!(stats.graph_evictions > 5 && (1 << 20..=2 << 20).contains(&stats.unpaged_bytes), "{stats:?}");

    // SAFETY: all work has finished.
    unsafe {
        rig.runtime.forget_context(rig.gpu.context());
        rig.runtime.outlive_reset(|| {});
    }
    assert_eq!((rig.runtime.stats().graph_nodes, rig.runtime.stats().unpaged_bytes), (0, 0));
    Ok(())
}
