//! Pointers that a launch does not name: tables that vramp follows, the two modes for those that it
//! cannot, and the segments of an allocator that caches.

mod common;

use common::{BUDGET, LIBRARIES, Outcome, Program, cc, succeed};

const DEVICE: u64 = 256 << 20;

fn run(program: &Program, flags: &[&str]) -> (Outcome, serde_json::Value) {
    let budget = format!("{}MiB", BUDGET >> 20);
    let (outcome, stats) = program.run_under_vramp(DEVICE, &[&["--vram", &budget], flags].concat());
    (outcome, stats.unwrap_or_default())
}

/// Runs a program that must pass, and gives the bytes that were paged in.
#[track_caller]
fn paged_in(program: &Program, flags: &[&str]) -> u64 {
    let (outcome, stats) = run(program, flags);
    outcome.assert_passed();
    assert!(stats["peak_held_bytes"].as_u64().unwrap() <= BUDGET, "{stats}");
    stats["bytes_in"].as_u64().unwrap()
}

#[test]
fn tables_are_followed_in_every_mode() {
    let program = Program::build("tables", "lookup5");
    program.run_plain(DEVICE).assert_passed();
    for flags in [&[][..], &["--check"], &["--safe"]] {
        assert!(paged_in(&program, flags) > 0);
    }
}

#[test]
fn hidden_pointers_work_with_safe_and_are_explained_without() {
    let program = Program::build("hidden", "lookup5");
    program.run_plain(DEVICE).assert_passed();
    assert!(paged_in(&program, &["--safe"]) > 0);
    for (flags, words) in [(&[][..], ["--safe", "--check"]), (&["--check"], ["--safe", "kernel sly_kernel "])]
    {
        let (Outcome { status, stderr, .. }, _) = run(&program, flags);
        assert!(!status.success() && words.iter().all(|word| stderr.contains(word)), "{stderr}");
    }
}

#[test]
fn a_check_finds_a_hidden_pointer_in_a_job_that_fits() {
    let program = Program::build("hidden", "dlsym");
    program.run_under_vramp(DEVICE, &[]).0.assert_passed();
    let stderr = program.run_under_vramp(DEVICE, &["--check"]).0.stderr;
    assert!(stderr.contains("kernel sly_kernel "), "{stderr}");
}

#[test]
fn ordinary_programs_pass_in_both_modes() {
    for name in ["launches", "copies", "pointers", "threads", "graphs", "oversized", "blocked"] {
        let program = Program::build(name, "lookup5");
        for mode in ["--safe", "--check"] {
            paged_in(&program, &[mode]);
        }
    }
}

#[test]
fn idle_segments_of_a_caching_allocator_are_not_paged() {
    let program = Program::build("cached", "lookup5");
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro"] {
        let library = |name| LIBRARIES.join(name);
        succeed(cc().args(["-shared", "-DBELOW", "caching_allocator.c", "-o"]).arg(library("libbelow.so")));
        let mut allocator = cc();
        allocator.args(["-shared", "caching_allocator.c", binding, "-lbelow", "-L"]).arg(&*LIBRARIES);
        succeed(allocator.arg("-o").arg(library("libc10_cuda.so")));

        program.run_plain(DEVICE).assert_passed();
        let lru = ["--policy", "lru"];
        let (informed, blind) =
            (paged_in(&program, &lru), paged_in(&program, &[&lru[..], &["--keep-allocator"]].concat()));
        assert!(informed * 3 < blind, "{informed} against {blind}");
    }
    let (outcome, _) = run(&program, &[]);
    outcome.assert_passed();
    assert!(outcome.stderr.contains("--host"), "{}", outcome.stderr);
    paged_in(&program, &["--safe"]);
}
