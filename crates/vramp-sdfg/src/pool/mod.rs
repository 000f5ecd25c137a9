//! Turns persistent GPU temporaries into scoped, pooled ones, where that provably changes no result.
//!
//! The proof follows one array through its graph, and through the views and nested graphs that name
//! it. It keeps the elements that are surely written so far, and fails if a read may reach any other.

mod code;
mod control;
mod dataflow;
mod paths;
mod placement;
mod proof;
mod reason;
mod sets;
mod terms;
mod uses;
mod window;

use self::proof::Proof;
pub use self::reason::Reason;
use self::uses::Uses;
use crate::limits::{MAX_PROOF_STEPS, MAX_PROOF_STEPS_IN_ALL};
use crate::{Edit, Lifetime, Sdfg};

/// What becomes of one persistent transient in GPU memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// Its graph's index in [`Sdfg::graphs`].
    pub graph: usize,
    /// Its index in that graph.
    pub array: usize,
    /// Why it stays as it is; `None` if it is pooled.
    pub kept: Option<Reason>,
}

/// Decides on each persistent transient in GPU memory, for all values of the symbols.
pub fn decide(sdfg: &Sdfg) -> Vec<Decision> {
    let uses: Vec<_> = sdfg.graphs.iter().map(Uses::of).collect();
    let in_code = code::persistent_names(&sdfg.text);
    let (mut decisions, mut work_left) = (Vec::new(), MAX_PROOF_STEPS_IN_ALL);
    for (graph, owner) in sdfg.graphs.iter().enumerate() {
        for (array, data) in owner.arrays.iter().enumerate() {
            let is_persistent = data.transient && data.lifetime == Lifetime::Persistent;
            if !is_persistent || data.storage != "GPU_Global" || data.is_view() {
                continue;
            }
            let mut judge = || {
                placement::check_array(owner, &uses[graph], array, in_code.contains(&*data.name))?;
                let mut prove = |is_renewed| {
                    let allowed = work_left.min(MAX_PROOF_STEPS);
                    let mut proof = Proof::new(sdfg, &uses, allowed);
                    let outcome = proof.run(graph, array, is_renewed);
                    work_left -= allowed - proof.solver.work_left;
                    outcome
                };
                // DaCe allocates an array that only one state uses each time that state runs.
                let is_renewed = uses[graph].states[array] == 1;
                match prove(is_renewed) {
                    Err(_) if is_renewed && prove(false).is_ok() => Err(Reason::CarriedOverRounds),
                    outcome => outcome,
                }?;
                placement::check_release(sdfg, owner, &uses[graph], array)
            };
            decisions.push(Decision { graph, array, kept: judge().err() });
        }
    }
    decisions
}

/// The file's text with the decisions carried out, and every other byte as it was.
pub fn rewrite(sdfg: &Sdfg, decisions: &[Decision]) -> String {
    let pooled = decisions.iter().filter(|decision| decision.kept.is_none());
    let edits = pooled.flat_map(|&Decision { graph, array, .. }| {
        [("lifetime", "\"Scope\""), ("pool", "true")].map(|(key, json)| Edit { graph, array, key, json })
    });
    sdfg.edited(&edits.collect::<Vec<_>>())
}
