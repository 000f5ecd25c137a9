//! Programs that keep memory outside the heap, share buffers, or share the card, under `vramp run`.

#[allow(dead_code)]
mod common;

use std::process::Command;

use common::{BUDGET, Program};

const DEVICE: u64 = 256 << 20;
const MIB: u64 = 1 << 20;

struct Run {
    stderr: String,
    stats: serde_json::Value,
}

impl Run {
    /// Runs a program that must pass, with a variable that picks its case.
    fn new(program: &Program, case: &[(&str, &str)], host: &str) -> Run {
        let mut vramp = Command::new(env!("CARGO_BIN_EXE_vramp"));
        vramp.args(["run", "--vram", &BUDGET.to_string(), "--host", host, "--stats", "stats", "--"]);
        vramp.arg(program.file("program")).envs(case.iter().copied());
        println!("{case:?}");
        let outcome = program.run(vramp, DEVICE);
        outcome.assert_passed();
        let stats = serde_json::from_slice(&std::fs::read(program.file("stats")).unwrap()).unwrap();
        Run { stderr: outcome.stderr, stats }
    }

    fn of(name: &str) -> Run {
        Run::new(&Program::build(name, "lookup5"), &[], "256MiB")
    }

    fn bytes(&self, field: &str) -> u64 {
        self.stats[field].as_u64().unwrap_or_else(|| panic!("no {field} in {}", self.stats))
    }

    #[track_caller]
    fn says(&self, words: &str) {
        assert!(self.stderr.contains(words), "no {words:?} in:\n{}", self.stderr);
    }
}

#[test]
fn memory_that_cannot_be_paged_is_charged_and_refunded() {
    let run = Run::of("unpaged");
    let fields = ["peak_unpaged_bytes", "unpaged_bytes", "peak_managed_bytes", "managed_bytes"];
    assert_eq!(fields.map(|field| run.bytes(field)), [2 * BUDGET, 0, 6 * MIB, 0]);
    run.says("together they can pass --vram");
    run.says("of managed memory");
}

#[test]
fn a_program_with_only_its_own_mappings_gets_a_summary() {
    let run = Run::of("only_unpaged");
    assert_eq!([run.bytes("unpaged_bytes"), run.bytes("peak_live_bytes")], [4 * MIB, 0]);
    run.says("could not page");
    assert_eq!(run.stderr.lines().count(), 2, "{}", run.stderr);
}

#[test]
fn processes_share_buffers_while_they_page() {
    let run = Run::of("ipc");
    assert_eq!(run.bytes("pinned_bytes"), 6 * MIB + 8);
    run.says("cannot share");
    run.says("its buffer has been freed");
    run.says("does not answer");
}

#[test]
fn a_crowded_card_means_more_paging() {
    let program = Program::build("crowded", "lookup5");
    for crowd in ["some", "the rest", "everything", "mapping", "dormant launch", "driver"] {
        let run = Run::new(&program, &[("CROWD", crowd)], "256MiB");
        assert!(run.bytes("peak_withheld_bytes") > 0, "{crowd}: {}", run.stats);
        run.says("the GPU was full");
    }
}

#[test]
fn full_tiers_name_their_cause_and_the_way_out() {
    let program = Program::build("full", "lookup5");
    for (full, cause, way_out) in [
        ("caps", "host memory is at its cap", "raise --vram or --host"),
        ("card", "other processes and the driver leave only", "free memory on the GPU or raise --host"),
        ("system", "the system refuses to pin more", "raise --vram or free host memory"),
    ] {
        let run = Run::new(&program, &[("FULL", full)], "16MiB");
        run.says(cause);
        run.says(way_out);
    }
}
