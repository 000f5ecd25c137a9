//! The steps for which the code that DaCe generates holds a transient's memory.

use std::iter::successors;
use std::ops::Range;

use super::hull;
use crate::outline::Outline;
use crate::symbolic::words;
use crate::{Array, Lifetime};

/// For a transient that is used, and whose lifetime is `Scope`, `State` or `SDFG`.
pub fn steps(outline: &Outline, array: &Array) -> Range<usize> {
    let (placed, graph) = (&outline.graphs[array.index.0], &outline.sdfg.graphs[array.index.0]);
    let usage = &placed.arrays[array.index.1];
    let (Some(first), Some(last)) = (usage.sites.first(), usage.sites.last()) else {
        return placed.steps.clone();
    };
    let is_in_one_state = first.state == last.state && !usage.is_named && array.lifetime != Lifetime::Sdfg;
    let is_in_one_map = usage.sites.iter().all(|site| site.in_map == first.in_map)
        && (graph.in_map || is_in_one_state && array.lifetime == Lifetime::Scope);
    let states = hull(&outline.states[first.state], &outline.states[last.state]);
    // A size that the graph itself works out is not known when the graph starts.
    let is_sized_late =
        words(&array.total_size).any(|name| outline.sources.contains_key(&(array.index.0, name)));
    let mut steps = match first.in_map {
        // A kernel cannot allocate, so DaCe moves outwards: to the kernel's state, or from a graph that
        // is in no map of its parent's to the whole program.
        Some((_, state)) if is_in_one_map && first.on_gpu => {
            let outside = &outline.scopes[outline.scopes[placed.scope].parent].binding;
            let is_stranded = graph.in_map && !matches!(outside, crate::outline::Binding::Map(_));
            if is_stranded { 0..outline.steps.len() } else { outline.states[state].clone() }
        }
        Some((step, _)) if is_in_one_map => step..step + 1,
        _ if is_in_one_state || is_sized_late => states.clone(),
        _ => placed.steps.clone(),
    };
    // Later versions free a pooled array where they would free any other. Up to 1.0, DaCe frees it in its
    // last state, unless a loop leads from there to another that uses it.
    if array.pooled && array.storage == "GPU_Global" && !outline.sdfg.is_after_dace_1 && !graph.in_map {
        let last_state = &outline.states[last.state];
        let mut loops =
            successors(outline.steps[last_state.start].in_loop, |&inner| outline.loops[inner].parent);
        let repeats = loops.any(|repeat| outline.loops[repeat].graph == array.index.0);
        if is_in_one_state || !repeats {
            let after_kernel = usage.uses.last().filter(|_| last.feeds_kernels).map(|last| last.step + 1);
            steps.end = steps.end.min(after_kernel.unwrap_or(last_state.end)).max(steps.start + 1);
        }
    }
    steps
}
