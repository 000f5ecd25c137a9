//! Programs that use CUDA graphs get the right bytes under `vramp run`. Each also runs plain on a large
//! device, which tells a fault of vramp's from one of the test's.

#[allow(dead_code)]
mod common;

use common::{BUDGET, Program};

/// Runs a program both ways. Gives what vramp said, and its statistics.
fn page(name: &str, route: &'static str) -> (String, serde_json::Value) {
    let program = Program::build(&format!("graph/{name}"), route);
    program.run_plain(256 << 20).assert_passed();
    let (outcome, stats) = program.run_under_vramp(BUDGET + (2 << 20), &["--vram", &BUDGET.to_string()]);
    outcome.assert_passed();
    let stats = stats.expect("statistics were written");
    let figure = |name: &str| stats[name].as_u64().unwrap_or_else(|| panic!("no {name} in {stats}"));
    assert!(figure("bytes_in") > 0 && figure("peak_held_bytes") <= BUDGET, "{stats}");
    (outcome.stderr, stats)
}

#[test]
fn updated_graphs_bring_in_only_what_they_name_now() {
    let (said, stats) = page("updates", "lookup5");
    assert_eq!(stats["launches_from_host"], 0, "{said}");
}

#[test]
fn every_kind_of_node_works_on_evicted_buffers() {
    let (said, _) = page("nodes", "lookup5+per-thread");
    assert!(!said.contains("every buffer"), "{said}");
}

#[test]
fn a_graph_larger_than_the_budget_runs_from_host_memory() {
    let (said, _) = page("oversized", "dlsym");
    assert!(said.contains("from host memory"), "{said}");
}

#[test]
fn graphs_that_kernels_launch_or_update_find_their_buffers() {
    let (said, _) = page("from_kernels", "lookup5");
    assert_eq!(said.matches("brings in every buffer").count(), 1, "{said}");
}

#[test]
fn the_allocations_of_graphs_count_until_a_trim() {
    let (_, stats) = page("memory", "lookup5");
    assert_eq!(stats["peak_unpaged_bytes"], BUDGET / 16, "{stats}");
}

#[test]
fn captures_survive_paging_and_end_with_their_stream() {
    page("captures", "linked");
}
