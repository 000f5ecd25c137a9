//! Allocators that carve up one region larger than the budget, under `vramp run`.

#[allow(dead_code)]
mod common;

use std::process::Command;

use common::{BUDGET, Program};

const DEVICE: u64 = 256 << 20;
const REGION: u64 = 3 * BUDGET;
const ALL_WORK: &str = "launches copies graphs";

/// Runs a case that must pass, and gives these fields of its statistics.
fn run<const N: usize>(
    program: &Program,
    arena: &str,
    work: &str,
    rounds: u32,
    fields: [&str; N],
) -> [u64; N] {
    let mut vramp = Command::new(env!("CARGO_BIN_EXE_vramp"));
    vramp.arg("run").args((arena == "settling").then_some("--keep-allocator"));
    vramp.args(["--vram", &BUDGET.to_string(), "--host", "256MiB", "--stats", "stats", "--"]);
    vramp.arg(program.file("program"));
    vramp.envs([("ARENA", arena), ("WORK", work), ("ROUNDS", &rounds.to_string())]);
    program.run(vramp, DEVICE).assert_passed();
    let stats: serde_json::Value =
        serde_json::from_slice(&std::fs::read(program.file("stats")).unwrap()).unwrap();
    fields.map(|field| stats[field].as_u64().unwrap())
}

#[test]
fn an_exportable_region_stays_with_the_driver_and_can_be_shared_after_use() {
    let fields = ["peak_unpaged_bytes", "unpaged_bytes", "peak_live_bytes"];
    assert_eq!(run(&Program::build("arena", "lookup5"), "exportable", ALL_WORK, 4, fields), [REGION, 0, 0]);
}

#[test]
fn a_kept_allocator_that_maps_its_own_region_is_paged() {
    let fields = ["peak_live_bytes", "peak_held_bytes", "peak_unpaged_bytes", "live_bytes"];
    let figures = run(&Program::build("arena", "lookup5"), "settling", ALL_WORK, 4, fields);
    assert_eq!(figures, [REGION, BUDGET, 0, 0]);
}

#[test]
fn a_plain_region_serves_every_kind_of_work_within_the_budget() {
    let fields = ["peak_live_bytes", "peak_held_bytes"];
    assert_eq!(run(&Program::build("arena", "lookup5"), "plain", ALL_WORK, 8, fields), [REGION, BUDGET]);
}

#[test]
fn no_page_moves_between_launches_on_a_plain_region() {
    let program = Program::build("arena", "lookup5");
    let traffic = |rounds| run(&program, "plain", "launches", rounds, ["bytes_in", "bytes_out"]);
    // Filling and reading the region vary with the mover's pace, but by less than a page a launch.
    for (few, many) in traffic(1).into_iter().zip(traffic(9)) {
        assert!(many < few + REGION, "{few} bytes grew to {many}");
    }
}
