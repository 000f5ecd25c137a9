//! `vramp doctor`, without a driver and on the stand-in.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::machine::{Machine, assert_one_line, ends, ends_with_json};

#[test]
fn without_a_driver_it_fails_in_one_line_and_still_shows_the_host() {
    let machine = Machine::new();
    let (out, err) = ends(1, &mut machine.vramp(&["doctor"]));
    assert_one_line(&err, "no NVIDIA driver was found");
    assert!(out.contains("Host memory") && out.contains("cannot work"), "{out}");

    let (report, _) = ends_with_json(1, &mut machine.vramp(&["doctor"]));
    assert!(report["ok"] == false && report["cuda_version"].is_null(), "{report:#}");
    assert!(report["host"]["ram_bytes"].as_u64() > Some(0), "{report:#}");
    assert!(Path::new(report["preload_library"].as_str().unwrap()).is_file());
}

#[test]
fn on_a_working_driver_it_describes_the_gpu_and_times_the_link() {
    let machine = Machine::new();
    let (report, err) = ends_with_json(0, &mut machine.vramp_on_standin(64 << 20, &["doctor"]));
    assert!(report["ok"] == true && report["cuda_version"].is_string() && err.is_empty(), "{report:#}{err}");
    let gpu = &report["devices"][0];
    assert!(gpu["total_bytes"] == 64 << 20 && gpu["default_budget_bytes"] == 48 << 20, "{gpu:#}");
    assert!(gpu["host_frames"] == true && gpu["link"]["intact"] == true, "{gpu:#}");
    assert_eq!(gpu["link"]["probe_bytes"], 32 << 20, "half of what is free");
    for way in ["in", "out", "both"] {
        assert!(gpu["link"][format!("{way}_bytes_per_second")].as_f64() > Some(0.0), "{gpu:#}");
    }

    let (out, _) = ends(0, machine.vramp_on_standin(64 << 20, &["doctor"]).env("VRAMP_VRAM", "50%"));
    for words in ["GPU 0", "32 MiB from VRAMP_VRAM, 48 MiB by default", "GB/s in", "can work"] {
        assert!(out.contains(words), "{words}:\n{out}");
    }
}

#[test]
fn a_warning_leaves_the_status_alone_and_an_error_does_not() {
    let machine = Machine::new();
    let doctor = |vram| machine.vramp_on_standin(vram, &["doctor"]);
    let (out, _) = ends(0, doctor(64 << 20).env("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"));
    assert!(out.lines().any(|line| line.starts_with("Warning") && line.contains("expandable")), "{out}");
    assert_one_line(&ends(1, doctor(64 << 20).env("VRAMP_VRAM", "lots")).1, "VRAMP_VRAM");
    assert_one_line(&ends(1, &mut doctor(8 << 20)).1, "GPU 0: a VRAM budget of 6 MiB");
}

#[test]
fn an_address_space_too_small_for_the_heap_is_named() {
    let machine = Machine::new();
    let mut doctor = machine.vramp_on_standin(64 << 20, &["doctor"]);
    let limit = Rlimit { current: Some(4 << 30), maximum: Some(4 << 30) };
    // SAFETY: the closure makes one system call, and neither locks nor allocates.
    unsafe { doctor.pre_exec(move || setrlimit(Resource::As, limit).map_err(io::Error::from)) };
    let (out, err) = ends(1, &mut doctor);
    assert!(out.contains("limited to 4 GiB"), "{out}");
    assert_one_line(&err, "ulimit -v");
}

#[test]
fn a_library_that_the_linker_skips_does_not_count_as_loaded() {
    let machine = Machine::new();
    machine.write("broken.so", "not a library");
    let mut probe = machine.vramp(&["doctor", "--is-loaded"]);
    ends(1, probe.arg(machine.path("broken.so")).env("LD_PRELOAD", machine.path("broken.so")));
}
