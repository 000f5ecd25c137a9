//! The cases in which DaCe would generate wrong code for a pooled array, whatever it holds.

use super::Reason;
use super::uses::{Uses, touches};
use crate::Sdfg;
use crate::model::{Block, BlockKind, Graph, NodeKind};
use crate::symbolic::words;

/// Whether DaCe can allocate the array when its state or its graph starts.
pub fn check_array(graph: &Graph, uses: &Uses, array: usize, is_in_code: bool) -> Result<(), Reason> {
    let data = &graph.arrays[array];
    let varies = |name| uses.assigned.contains(name) || graph.find(name).is_some();
    let layout = data.shape.iter().chain(&data.strides).chain(&data.offset);
    let reasons = [
        (data.kind != "Array", Reason::NotArray),
        (is_in_code || uses.is_named[array] || graph.constants.contains_key(&data.name), Reason::Named),
        // DaCe before 2.0 would free it all the same, and the code would not compile.
        (uses.states[array] == 0, Reason::Unused),
        (graph.in_map || uses.is_in_map[array], Reason::InMap),
        // The zeroing is on the default stream, which DaCe's own streams do not wait for.
        (uses.is_zeroed[array], Reason::Zeroed),
        (layout.chain([&data.total_size]).flat_map(|text| words(text)).any(varies), Reason::SizeVaries),
    ];
    reasons.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, reason)| Err(reason))
}

/// Whether DaCe frees the array exactly once, after its last use.
///
/// From 2.0 it does so at the end of the state or graph. Earlier versions do so in the outermost state
/// that no other use can follow, even if that is in a cycle or a branch, or else in the graph's last state.
pub fn check_release(sdfg: &Sdfg, graph: &Graph, uses: &Uses, array: usize) -> Result<(), Reason> {
    let (region, is_shared) = (&graph.body, uses.states[array] > 1);
    if is_shared && uses.returns {
        return Err(Reason::EarlyReturn);
    } else if sdfg.is_after_dace_1 {
        return Ok(());
    }
    let mut next = vec![Vec::new(); region.blocks.len()];
    region.transitions.iter().for_each(|transition| next[transition.src].push(transition.dst));
    // The blocks that paths from `starts` reach without going on from `stop`.
    let reached = |starts: &[usize], stop: Option<usize>| {
        let (mut is_reached, mut open) = (vec![false; next.len()], starts.to_vec());
        while let Some(block) = open.pop() {
            if Some(block) != stop && !std::mem::replace(&mut is_reached[block], true) {
                open.extend(&next[block]);
            }
        }
        is_reached
    };
    let is_state = |block: usize| matches!(region.blocks[block].kind, BlockKind::State(_));
    let users: Vec<_> = (0..next.len()).filter(|&b| touches(&region.blocks[b], |a| a == array)).collect();
    let ends: Vec<_> = (0..next.len()).filter(|&block| next[block].is_empty()).collect();
    if !is_shared {
        return if is_state(users[0]) {
            check_last_state(graph, &region.blocks[users[0]], array)
        } else {
            Err(Reason::NotFreed)
        };
    }
    let mut is_freed = false;
    for &user in users.iter().filter(|&&user| is_state(user)) {
        let follows = reached(&next[user], None);
        if users.iter().any(|&other| other != user && follows[other]) {
            continue;
        } else if follows[user] {
            return Err(Reason::FreedInLoop);
        }
        let bypass = reached(&[region.start], Some(user));
        if ends.iter().any(|&end| bypass[end]) {
            return Err(Reason::NotFreed);
        }
        check_last_state(graph, &region.blocks[user], array)?;
        is_freed = true;
    }
    if is_freed || matches!(ends[..], [end] if is_state(end)) { Ok(()) } else { Err(Reason::NotFreed) }
}

/// If one access node follows all the array's others, DaCe before 2.0 frees the array right after the kernels
/// that read that node. What reads the other nodes must then come before those kernels.
fn check_last_state(graph: &Graph, block: &Block, array: usize) -> Result<(), Reason> {
    let BlockKind::State(state) = &block.kind else { return Ok(()) };
    let data = |node: usize| match state.nodes[node].kind {
        NodeKind::Access { array, .. } => array,
        _ => None,
    };
    let readers = |node: usize| state.nodes[node].outputs.iter().map(|&edge| state.edges[edge].dst);
    let leading_to = |mut open: Vec<usize>| {
        let mut is_reached = vec![false; state.nodes.len()];
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut is_reached[node], true) {
                open.extend(state.nodes[node].inputs.iter().map(|&edge| state.edges[edge].src));
            }
        }
        is_reached
    };
    let sites = Vec::from_iter(state.order.iter().copied().filter(|&node| data(node) == Some(array)));
    let [.., _, last] = sites[..] else { return Ok(()) };
    let kernel_end = |node: usize| match &state.nodes[node].kind {
        NodeKind::Entry(map) => map.exit,
        NodeKind::Tasklet { .. } | NodeKind::Library { .. } => Some(node),
        _ => None,
    };
    // In any other case the array is freed at the end of the state.
    let ends = readers(last).map(kernel_end).collect::<Option<Vec<_>>>().filter(|ends| !ends.is_empty());
    let (Some(ends), before_last) = (ends, leading_to(vec![last])) else { return Ok(()) };
    if !sites.iter().all(|&site| before_last[site]) {
        return Ok(());
    }
    let (is_done, mut shows_it) = (leading_to(ends), vec![false; state.nodes.len()]);
    for &node in &state.order {
        if data(node) == Some(array) || shows_it[node] {
            for reader in readers(node) {
                if !is_done[reader] {
                    return Err(Reason::FreedBeforeRead(block.label.clone()));
                }
                shows_it[reader] = data(reader).is_some_and(|view| graph.arrays[view].is_view());
            }
        }
    }
    Ok(())
}
