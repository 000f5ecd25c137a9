//! Programs on several devices and contexts, and programs that fork, exec or end abruptly.

#[allow(dead_code)]
mod common;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use common::{BUDGET, Outcome, Program};
use serde_json::Value;

/// Room for the budget, and for no program here.
const SMALL: u64 = BUDGET + (2 << 20);
const LARGE: u64 = 256 << 20;

/// One case of `devices.c` or `endings.c`, on a machine of its own.
struct Case {
    program: Program,
    variables: Vec<String>,
}

impl Case {
    fn new(program: &str, case: &str) -> Case {
        Case { program: Program::build(program, "lookup5"), variables: vec![format!("CASE={case}")] }
    }

    fn with(mut self, variable: &str) -> Case {
        self.variables.push(variable.into());
        self
    }

    fn run(&self, sizes: [u64; 3], launcher: &[&str]) -> Outcome {
        let mut command = Command::new("env");
        command.args(["-u", "CUDA_VISIBLE_DEVICES"]).args(&self.variables);
        command.arg(format!("STANDIN_VRAM_BYTES={}", sizes.map(|size| size.to_string()).join(",")));
        command.args(launcher).arg(self.program.file("program"));
        self.program.run(command, 0)
    }

    fn run_paged(&self, sizes: [u64; 3], flags: &[&str]) -> Outcome {
        let vramp = [env!("CARGO_BIN_EXE_vramp"), "run", "--vram", &BUDGET.to_string(), "--stats", "stats"];
        self.run(sizes, &[&vramp, flags, &["--"]].concat())
    }

    fn stats(&self) -> Value {
        serde_json::from_slice(&fs::read(self.program.file("stats")).unwrap()).unwrap()
    }

    /// Passes both plain and paged, and gives the statistics.
    fn pass(&self) -> Value {
        self.run([LARGE; 3], &[]).assert_passed();
        self.run_paged([SMALL; 3], &[]).assert_passed();
        self.stats()
    }
}

fn figure(stats: &Value, field: &str) -> u64 {
    stats[field].as_u64().unwrap_or_else(|| panic!("no {field} in {stats}"))
}

fn summaries(outcome: &Outcome) -> usize {
    outcome.stderr.lines().filter(|line| line.starts_with("vramp: at most")).count()
}

/// Each case makes a test that it passes and pages.
macro_rules! paging_cases {
    ($($case:ident),* $(,)?) => {$(
        #[test]
        fn $case() {
            assert!(figure(&Case::new("devices", stringify!($case)).pass(), "bytes_in") > 0);
        }
    )*};
}

paging_cases! {
    only_the_last_device_is_used,
    peer_access_covers_present_buffers,
    pool_access_covers_future_buffers,
    copies_between_devices,
    copies_from_the_wrong_device,
    a_reset_spares_other_devices,
    the_last_release_frees_buffers,
}

#[test]
fn each_device_has_its_budget_its_figures_and_its_files() {
    let case = Case::new("devices", "each_device_pages_by_itself");
    case.run([LARGE; 3], &[]).assert_passed();
    let outcome = case.run_paged([SMALL; 3], &["--record", "trace", "--timeline", "timeline"]);
    outcome.assert_passed();
    assert!(
        summaries(&outcome) == 1 && outcome.stderr.contains("vramp: GPU 1: at most"),
        "{}",
        outcome.stderr
    );

    let total = case.stats();
    let [first, second] = &total["devices"].as_array().unwrap()[..] else { panic!("{total}") };
    for (number, device) in (0..).zip([first, second]) {
        assert_eq!([figure(device, "device"), figure(device, "peak_live_bytes")], [number, 28 << 20]);
        assert!(figure(device, "bytes_in") > 0 && figure(device, "peak_held_bytes") <= BUDGET, "{device}");
    }
    for field in ["budget_bytes", "peak_live_bytes", "bytes_in", "bytes_out", "allocations"] {
        assert_eq!(figure(&total, field), figure(first, field) + figure(second, field), "{field}");
    }

    // Either device may have started first.
    let files = |name: &str| {
        [name, &format!("{name}.device0"), &format!("{name}.device1")].map(|name| case.program.file(name))
    };
    let [traces, timelines] = ["trace", "timeline"]
        .map(|name| files(name).into_iter().filter(|file| file.exists()).collect::<Vec<_>>());
    assert_eq!([traces.len(), timelines.len()], [2, 2]);
    for (trace, timeline) in traces.iter().zip(timelines) {
        let replay =
            common::succeed(Command::new(env!("CARGO_BIN_EXE_vramp")).args(["replay", "--json"]).arg(trace));
        assert_eq!(figure(&serde_json::from_slice(&replay).unwrap(), "allocations"), 4);
        serde_json::from_slice::<Value>(&fs::read(timeline).unwrap()).unwrap();
    }
}

#[test]
fn only_visible_devices_count() {
    let case = Case::new("devices", "one_device_is_visible").with("CUDA_VISIBLE_DEVICES=2");
    case.run_paged([4 << 20, 4 << 20, SMALL], &[]).assert_passed();
    let stats = case.stats();
    assert!(figure(&stats, "budget_bytes") == BUDGET && stats.get("devices").is_none(), "{stats}");
}

#[test]
fn queries_tell_devices_apart() {
    assert_eq!(figure(&Case::new("devices", "queries_tell_devices_apart").pass(), "allocations"), 3);
}

#[test]
fn linear_copies_need_no_peer_access() {
    let stats = Case::new("devices", "copies_between_devices").with("STANDIN_NO_PEERS=1").pass();
    assert!(figure(&stats, "bytes_in") > 0);
}

#[test]
fn a_copy_that_needs_a_peer_says_so() {
    let case = Case::new("devices", "copies_from_the_wrong_device").with("STANDIN_NO_PEERS=1");
    let Outcome { status, stderr, .. } = case.run_paged([SMALL; 3], &[]);
    assert!(!status.success() && stderr.contains("make the call on GPU 1"), "{stderr}");
}

#[test]
fn kernels_get_no_access_that_they_were_not_given() {
    let case = Case::new("devices", "a_kernel_lacks_access");
    for Outcome { status, stderr, .. } in [case.run([LARGE; 3], &[]), case.run_paged([SMALL; 3], &[])] {
        assert!(!status.success() && stderr.contains("a kernel has no peer access"), "{stderr}");
    }
}

#[test]
fn the_host_cap_is_shared() {
    let case = Case::new("devices", "the_host_cap_is_shared");
    case.run_paged([SMALL; 3], &["--host", &(2 * BUDGET).to_string()]).assert_passed();
    let stats = case.stats();
    assert_eq!(figure(&stats, "host_limit_bytes"), 2 * BUDGET);
    assert!((BUDGET * 3 / 2..=2 * BUDGET).contains(&figure(&stats, "peak_host_bytes")), "{stats}");
    assert!(figure(&stats, "peak_live_bytes") <= 4 * BUDGET, "{stats}");
}

#[test]
fn contexts_take_their_buffers_along() {
    let stats = Case::new("devices", "contexts_take_their_buffers_along").pass();
    assert_eq!(
        [figure(&stats, "live_bytes"), figure(&stats, "peak_live_bytes")],
        [3 << 20, BUDGET + (8 << 20)]
    );
}

#[test]
fn a_child_of_an_early_fork_pages_and_reports() {
    let outcome = Case::new("endings", "a_fork_before_the_driver_starts").run_paged([SMALL; 3], &[]);
    outcome.assert_passed();
    assert_eq!(summaries(&outcome), 2, "{}", outcome.stderr);
}

#[test]
fn children_of_late_forks_neither_hang_nor_report() {
    let case = Case::new("endings", "forks_while_a_thread_pages");
    let outcome = case.run_paged([SMALL; 3], &[]);
    outcome.assert_passed();
    assert_eq!(summaries(&outcome), 1, "{}", outcome.stderr);
    assert!(figure(&case.stats(), "live_bytes") > 4 * BUDGET);
}

#[test]
fn the_program_after_an_exec_pages() {
    assert_eq!(
        figure(&Case::new("endings", "exec_with_work_in_flight").pass(), "live_bytes"),
        BUDGET + (5 << 20)
    );
}

#[test]
fn exits_with_work_in_flight_complete_every_file() {
    for name in ["exit_with_work_in_flight", "immediate_exit"] {
        let case = Case::new("endings", name);
        case.run_paged([SMALL; 3], &["--timeline", "timeline"]).assert_passed();
        assert_eq!(figure(&case.stats(), "allocations"), 3, "{name}");
        serde_json::from_slice::<Value>(&fs::read(case.program.file("timeline")).unwrap()).unwrap();
    }
}

#[test]
fn an_interrupt_ends_a_wait_for_pages() {
    let outcome = Case::new("endings", "interrupt").run_paged([SMALL; 3], &[]);
    assert_eq!(outcome.status.signal(), Some(libc::SIGINT), "{}", outcome.stderr);
    let outcome = Case::new("endings", "interrupt_with_a_handler").run_paged([SMALL; 3], &[]);
    assert_eq!(outcome.status.code(), Some(130), "{}", outcome.stderr);
}
