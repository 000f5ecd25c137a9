//! Unmodified C programs get the right bytes under `vramp run`, on a stand-in device that is too small
//! for them. Each also runs plain on a large one, which tells a fault of vramp's from one of the test's.

mod common;

use common::{BUDGET, Program};

/// Room for the budget, and for no program here.
const SMALL_DEVICE: u64 = BUDGET + (2 << 20);
const LARGE_DEVICE: u64 = 256 << 20;

/// Runs a program that must page, within the budget, and gives its statistics.
fn page(program: &Program, flags: &[&str]) -> serde_json::Value {
    let budget = format!("{}MiB", BUDGET >> 20);
    let (outcome, stats) = program.run_under_vramp(SMALL_DEVICE, &[&["--vram", &budget], flags].concat());
    outcome.assert_passed();
    let stats = stats.unwrap_or_else(|| panic!("no statistics were written\n{}", outcome.stderr));
    assert!(bytes(&stats, "bytes_in") > 0, "nothing was paged in: {stats}");
    assert!(bytes(&stats, "peak_live_bytes") > BUDGET, "the program fits: {stats}");
    assert!(bytes(&stats, "peak_held_bytes") <= BUDGET, "the budget was exceeded: {stats}");
    stats
}

fn bytes(stats: &serde_json::Value, field: &str) -> u64 {
    stats[field].as_u64().unwrap_or_else(|| panic!("no {field} in {stats}"))
}

/// Each row, `test: program by route`, makes a test in `plain` and one in `paged`.
macro_rules! programs {
    ($($test:ident: $program:literal by $route:literal,)*) => {
        mod plain {
            $(#[test]
            fn $test() {
                super::Program::build($program, $route).run_plain(super::LARGE_DEVICE).assert_passed();
            })*
        }

        mod paged {
            $(#[test]
            fn $test() {
                super::page(&super::Program::build($program, $route), &[]);
            })*
        }
    };
}

programs! {
    by_linking: "routes" by "linked",
    by_linking_per_thread: "routes" by "linked+per-thread",
    by_dlsym: "routes" by "dlsym",
    by_dlsym_per_thread: "routes" by "dlsym+per-thread",
    by_old_lookup: "routes" by "lookup4",
    by_old_lookup_per_thread: "routes" by "lookup4+per-thread",
    by_new_lookup: "routes" by "lookup5",
    by_new_lookup_per_thread: "routes" by "lookup5+per-thread",
    dlsym_serves_its_real_caller: "symbols" by "linked",
    every_allocation: "allocations" by "lookup5",
    every_launch: "launches" by "lookup5",
    every_launch_per_thread: "launches" by "linked+per-thread",
    every_copy: "copies" by "lookup4",
    every_copy_per_thread: "copies" by "linked+per-thread",
    every_memset: "memsets" by "linked",
    every_memset_per_thread: "memsets" by "lookup5+per-thread",
    pointers_in_structs_and_off_the_start: "pointers" by "lookup5",
    a_launch_larger_than_the_budget: "oversized" by "lookup5",
    threads_hand_buffers_over_by_events: "threads" by "lookup5",
    work_that_waits_for_later_work_finishes: "blocked" by "lookup5",
    graphs_replay_after_eviction: "graphs" by "lookup5",
    double_and_foreign_frees_are_errors: "bad_frees" by "dlsym",
    queries_describe_evicted_buffers: "queries" by "lookup5",
    pool_figures_stay_true: "pools" by "lookup5",
    a_reset_spares_pool_memory: "reset" by "lookup5",
}

#[test]
fn plain_runs_die_on_the_small_device() {
    let outcome = Program::build("routes", "linked").run_plain(SMALL_DEVICE);
    assert_eq!(outcome.status.code(), Some(1));
    assert!(outcome.stderr.contains("gave CUDA_ERROR_OUT_OF_MEMORY"), "{}", outcome.stderr);
}

#[test]
fn plain_runs_meet_a_strict_driver() {
    Program::build("strictness", "dlsym").run_plain(LARGE_DEVICE).assert_passed();
}

#[test]
fn plain_runs_recover_from_a_full_device() {
    Program::build("exhaustion", "lookup5").run_plain(3 * BUDGET).assert_passed();
}

#[test]
fn programs_that_outgrow_host_memory_go_on_to_disk() {
    let folder = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for (name, host, size) in
        [("routes", 8, ""), ("reset", 12, ""), ("graphs", 8, ":1G"), ("exhaustion", 8, ":24M")]
    {
        let disk = format!("{}{size}", folder.path().display());
        let stats = page(&Program::build(name, "lookup5"), &["--host", &format!("{host}M"), "--disk", &disk]);
        assert!(
            bytes(&stats, "disk_read_bytes") > 0 && bytes(&stats, "peak_host_bytes") <= host << 20,
            "{name}: {stats}"
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_disk_that_cannot_help_is_named_before_the_program_starts() {
    let program = Program::build("routes", "linked");
    let cases: [(&[&str], _, _); 5] = [
        (&["--disk", "/dev/shm"], 0, "/dev/shm is a tmpfs"),
        (&["--disk", "/no/such/folder"], 125, "/no/such/folder: No such file"),
        (&["--disk", ".:100"], 2, "give its unit"),
        (&["--disk", ".", "--safe"], 125, "cannot go with --disk"),
        (&["--disk", ".", "--host", "0"], 125, "raise --host"),
    ];
    for (flags, status, words) in cases {
        let (outcome, _) = program.run_under_vramp(LARGE_DEVICE, flags);
        assert!(
            outcome.status.code() == Some(status) && outcome.stderr.contains(words),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn paged_runs_recover_from_full_tiers() {
    let host = format!("{}MiB", (2 * BUDGET) >> 20);
    let stats = page(&Program::build("exhaustion", "lookup5"), &["--host", &host]);
    assert!(bytes(&stats, "peak_host_bytes") <= 2 * BUDGET, "{stats}");
}
