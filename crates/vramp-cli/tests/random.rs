//! A slice of the seeded random program, through the script that runs longer ranges of it.

#[allow(dead_code)]
mod common;

use std::path::Path;
use std::process::{Command, Output};

fn run(first: u64, count: u64, flags: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/random_program.sh"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("VRAMP_")) {
        script.env_remove(name);
    }
    script.env_remove("JOBS").env_remove("PAGE").envs(variables.iter().copied());
    script.env("STANDIN", common::LIBRARIES.join("libcuda.so.1"));
    script.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    script.arg(env!("CARGO_BIN_EXE_vramp")).args([first.to_string(), count.to_string()]).args(flags);
    script.output().unwrap()
}

/// The script has checked that the run paged. Some launches must have been over the budget, too.
#[track_caller]
fn assert_passed(Output { status, stdout, stderr }: Output) {
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success() && stderr.is_empty(), "{status}\n{stdout}{stderr}");
    assert!(stdout.contains(" seeds passed: ") && !stdout.contains(" 0 from host memory"), "{stdout}");
}

#[test]
fn random_work_is_right_under_predict() {
    assert_passed(run(0, 80, &["--policy", "predict"], &[("JOBS", "2")]));
}

#[test]
fn random_work_is_right_under_lru() {
    assert_passed(run(80, 80, &["--policy", "lru"], &[]));
}

#[test]
fn random_work_is_right_with_the_pages_of_a_gpu() {
    assert_passed(run(160, 4, &[], &[("PAGE", "2097152")]));
}

/// A damaged page may be overwritten or freed before it is read, so this tries several.
#[test]
fn a_damaged_page_fails_with_its_seed_and_step() {
    let runs = (1..=12).map(|page| run(7, 1, &[], &[("VRAMP_TEST_CORRUPT", &(5 * page).to_string())]));
    let failed = runs.into_iter().find(|run| !run.status.success()).expect("no damage was noticed");
    let stderr = String::from_utf8_lossy(&failed.stderr);
    let is_report = |line: &str| line.starts_with("seed 7, thread ") && line.contains(": byte ");
    assert!(stderr.lines().any(is_report), "{stderr}");
}
