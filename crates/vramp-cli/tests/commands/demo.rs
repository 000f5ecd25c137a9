//! `vramp demo`, on the CPU back end and on the stand-in driver.

use serde_json::Value;

use crate::machine::{Machine, assert_refused, ends, ends_with_json};

#[track_caller]
fn assert_paged_correctly(report: &Value, backend: &str, budget: u64) {
    let bytes = |field: &str| report[field].as_u64().unwrap();
    assert!(report["backend"] == backend && report["correct"] == true, "{report:#}");
    assert_eq!(bytes("budget_bytes"), budget);
    assert!(bytes("peak_live_bytes") >= 4 * budget && bytes("peak_held_bytes") <= budget, "{report:#}");
    assert!(bytes("bytes_in") >= 3 * budget && bytes("cells") * 4 == bytes("data_bytes"), "{report:#}");
}

#[test]
fn without_a_driver_it_runs_on_the_cpu_and_says_why() {
    let (out, err) = ends(0, &mut Machine::new().vramp(&["demo"]));
    for words in ["cpu: ", "no NVIDIA driver", "32 MiB", "128 MiB", "correct: all 33554432 cells"] {
        assert!(out.contains(words), "{words}:\n{out}");
    }
    assert_eq!(err, "", "the progress bar is for terminals");
}

#[test]
fn a_back_end_that_is_named_is_used_or_refused() {
    let machine = Machine::new();
    let mut on_cpu = machine.vramp_on_standin(1 << 30, &["demo", "--vram", "16MiB"]);
    assert_paged_correctly(&ends_with_json(0, on_cpu.env("VRAMP_BACKEND", "cpu")).0, "cpu", 16 << 20);
    for (name, words) in [("cuda", "no NVIDIA driver"), ("gpu", "is no back end")] {
        let (_, err) = ends(1, machine.vramp(&["demo"]).env("VRAMP_BACKEND", name));
        assert!(err.contains(words), "{err}");
    }
}

#[test]
fn the_cpu_can_be_asked_for_with_a_budget_of_no_round_size() {
    let arguments = ["demo", "--cpu", "--vram", "17000001"];
    let (report, _) = ends_with_json(0, &mut Machine::new().vramp_on_standin(1 << 30, &arguments));
    assert_paged_correctly(&report, "cpu", 17_000_001);
    assert_eq!(report["backend_reason"], "--cpu was given");
}

#[test]
fn the_cuda_source_gives_the_right_cells_through_the_driver() {
    let machine = Machine::new();
    let mut demo = machine.vramp_on_standin(64 << 20, &["demo", "--vram", "25%"]);
    let (report, _) = ends_with_json(0, demo.env("LD_PRELOAD", machine.library("heat_on_standin.c")));
    assert_paged_correctly(&report, "cuda", 16 << 20);
}

#[test]
fn a_gpu_that_cannot_load_the_kernel_is_passed_over_with_the_reason() {
    let (report, _) =
        ends_with_json(0, &mut Machine::new().vramp_on_standin(1 << 30, &["demo", "--vram=16M"]));
    assert_paged_correctly(&report, "cpu", 16 << 20);
    assert!(report["backend_reason"].as_str().unwrap().contains("cannot load the kernel"), "{report:#}");
}

#[test]
fn budgets_that_cannot_work_are_refused() {
    let cases = [
        ("1M", 2, "minimum"),
        ("0.00001%", 1, "minimum"),
        ("100%", 1, "host memory"),
        ("15E", 1, "host memory"),
    ];
    for (budget, status, words) in cases {
        assert_refused(status, &mut Machine::new().vramp(&["demo", "--vram", budget]), words);
    }
}
