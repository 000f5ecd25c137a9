//! `vramp selftest`, on every back end.

use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::common::{LIBRARIES, succeed};
use crate::machine::{Machine, assert_one_line, assert_refused, ends, ends_with_json};

#[track_caller]
fn assert_passes(command: &mut Command, backend: &str, skipped: &[&str]) {
    let (report, _) = ends_with_json(0, command);
    let others = report["cases"].as_array().unwrap().iter().filter(|case| case["verdict"] != "passed");
    let others: Vec<_> =
        others.filter_map(|case| case["reason"].as_str().and(case["name"].as_str())).collect();
    assert_eq!(others, skipped, "{report:#}");
    assert!(report["ok"] == true && report["backend"] == backend && report["failed"] == 0, "{report:#}");
    assert!(report["passed"].as_u64().unwrap() > 25, "{report:#}");
}

#[test]
fn the_cpu_passes_and_says_what_it_lacks() {
    let (out, err) = ends(0, &mut Machine::new().vramp(&["selftest", "--backend", "cpu"]));
    for words in [
        "CPU, through the cpu back end\npassed   device: description\n",
        "passed   sharing: another process\n",
        "skipped  graphs: capture (the cpu back end has no graphs)\n",
        " passed, 6 skipped, 0 failed\n",
    ] {
        assert!(out.contains(words), "{words}:\n{out}{err}");
    }
}

#[test]
fn an_interrupted_run_leaves_no_files() {
    let machine = Machine::new();
    std::fs::create_dir(machine.path("scratch")).unwrap();
    let mut command = machine.vramp(&["selftest", "--backend", "cpu"]);
    command.env("TMPDIR", machine.path("scratch")).stdout(Stdio::piped()).process_group(0);
    // SAFETY: the call is safe after a fork. A shell has jobs in the background ignore the signal.
    unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
    let mut child = command.spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(std::fs::read_dir(machine.path("scratch")).unwrap().count(), 0);
}

#[test]
fn cuda_passes_on_its_stand_in() {
    assert_passes(&mut Machine::new().vramp_on_standin(1 << 30, &["selftest"]), "cuda", &[]);
}

/// A machine that has the stand-in for HIP, if that can be built.
fn machine_with_hip() -> Option<Machine> {
    let (Ok(hip), Ok(cuda)) = (std::env::var("VRAMP_TEST_HIP"), std::env::var("VRAMP_TEST_CUDA_INCLUDE"))
    else {
        eprintln!("skipped: the stand-in needs the headers that scripts/test.sh fetches");
        return None;
    };
    let machine = Machine::new();
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../vramp-standin/hip/build.sh"));
    build.arg(machine.path("")).arg(format!("{hip}/7/include:{hip}/6/include")).arg("standin");
    succeed(build.arg(LIBRARIES.join("libcuda.so.1")).arg(cuda.split(':').next().unwrap()));
    Some(machine)
}

#[test]
fn hip_passes_on_its_stand_in_as_rocm_7_and_as_rocm_6() {
    let Some(machine) = machine_with_hip() else { return };
    let no_export = "sharing: exported frames";
    assert_passes(&mut machine.vramp(&["selftest"]), "hip", &[no_export]);
    let lacks = ["memory: host frames in place of VRAM", no_export, "runtime: oversize launches"];
    assert_passes(machine.vramp(&["selftest", "--backend=hip"]).env("STANDIN_ROCM_6", "1"), "hip", &lacks);
}

#[test]
fn hip_refuses_a_device_whose_virtual_memory_breaks_a_rule() {
    let Some(machine) = machine_with_hip() else { return };
    for (flaw, cause) in [
        ("no_mappings", "hipMemMap"),
        ("lost_copies", "a new mapping does not keep what is written to it"),
        ("private_aliases", "two mappings of one frame show different bytes"),
        ("stale_mappings", "an address that is mapped anew does not show its new frame"),
        ("lost_alias_writes", "a write through one mapping of a frame does not reach the other"),
    ] {
        // `assert_refused` would take the device's name, before a colon, for the stand-in's own complaint.
        let ended =
            machine.vramp(&["selftest", "--backend=hip"]).env("STANDIN_HIP_FLAW", flaw).output().unwrap();
        let err = String::from_utf8(ended.stderr).unwrap();
        assert!(ended.status.code() == Some(1) && ended.stdout.is_empty(), "{flaw}: {err}");
        for words in ["virtual memory, which vramp needs, does not work on", cause, "try a newer ROCm"] {
            assert_one_line(&err, words);
        }
    }
}

#[test]
fn a_card_that_is_too_small_fails_the_cases_that_it_cannot_hold() {
    let (out, err) = ends(1, &mut Machine::new().vramp_on_standin(4 << 20, &["selftest"]));
    assert!(
        out.contains("passed   memory: copies\n") && out.contains("FAILED   memory: remapping ("),
        "{out}"
    );
    assert!(err.contains("this device failed"), "{err}");
}

#[test]
fn a_device_that_is_not_there_is_an_error_and_no_pass() {
    let machine = Machine::new();
    assert_refused(1, &mut machine.vramp(&["selftest", "--backend", "cuda"]), "no NVIDIA driver");
    assert_refused(1, &mut machine.vramp_on_standin(1 << 30, &["selftest", "--device", "1"]), "no device 1");
    assert_refused(2, &mut machine.vramp(&["selftest", "--backend", "metal"]), "cuda, hip");
}
