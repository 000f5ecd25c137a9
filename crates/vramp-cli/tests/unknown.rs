//! Driver functions off the beaten path: unknown ones are reported when called, and a few are refused.

#[allow(dead_code)]
mod common;

use common::{BUDGET, Program};

/// Checks how the lines on stderr start, up to the summary.
#[track_caller]
fn assert_says(flags: &[&str], starts: &[&str]) {
    let (outcome, _) = Program::build("unknown", "lookup5").run_under_vramp(4 * BUDGET, flags);
    outcome.assert_passed();
    let lines: Vec<_> =
        outcome.stderr.lines().take_while(|line| !line.starts_with("vramp: at most")).collect();
    let agrees = lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(agrees && lines.len() == starts.len(), "{}", outcome.stderr);
    let way_out =
        if flags.contains(&"--safe") { "; upgrade vramp" } else { "; use --safe, or upgrade vramp" };
    assert!(lines.last().unwrap().ends_with(way_out), "{}", outcome.stderr);
}

const ERROR: &str = "vramp: error: cuMadeUpSum, which vramp does not know,";

#[test]
fn a_call_is_reported_once_and_a_lookup_never() {
    let (init, sum) = ("vramp: the program calls cuInit_v99,", "vramp: the program calls cuMadeUpSum,");
    assert_says(&[], &["new form", init, "plain", sum, "paged", ERROR]);
}

#[test]
fn only_a_call_with_a_paged_address_is_reported_when_quiet() {
    assert_says(&["--quiet"], &["new form", "plain", "paged", ERROR]);
    assert_says(&["--quiet", "--safe"], &["new form", "plain", "paged", ERROR]);
}

#[test]
fn paged_memory_is_not_handed_to_other_hardware() {
    let (outcome, _) = Program::build("bindings", "lookup5").run_under_vramp(4 * BUDGET, &["--quiet"]);
    outcome.assert_passed();
    for name in ["cuMulticastBindAddr", "cuLogicalEndpointBindAddr", "cuEGLStreamProducerPresentFrame"] {
        assert!(outcome.stderr.contains(&format!("vramp: {name} cannot use memory")), "{}", outcome.stderr);
    }
}
