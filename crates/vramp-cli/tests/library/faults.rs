//! A C program lives through the failure of each driver call.

use crate::Sdk;
use crate::common::Program;
use crate::programs::CARD;

fn build(sdk: &Sdk) -> Program {
    Program::build_with("faults", "lookup5", &sdk.flags())
}

#[test]
fn with_the_library_alone() {
    let sdk = Sdk::install();
    build(&sdk).run_plain(CARD).assert_passed();
}

#[test]
fn under_the_preload() {
    let sdk = Sdk::install();
    let (outcome, _) = build(&sdk).run_under_vramp(CARD, &["--quiet"]);
    outcome.assert_passed();
    assert!(outcome.stderr.contains("destroy the queue first"), "{}", outcome.stderr);
}
