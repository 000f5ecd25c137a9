//! C and Rust programs get the right bytes from the library, and share one runtime with the preload.

use std::process::Command;

use serde_json::Value;

use crate::common::{BUDGET, Program, cc, succeed};
use crate::{Sdk, in_repository, vramp};

pub const CARD: u64 = 256 << 20;

pub fn build(sdk: &Sdk) -> Program {
    Program::build_with("library", "lookup5", &sdk.flags())
}

/// Reads the statistics that a run left, and takes them away.
pub fn take_stats(program: &Program) -> Value {
    let stats = serde_json::from_slice(&std::fs::read(program.file("stats")).unwrap()).unwrap();
    std::fs::remove_file(program.file("stats")).unwrap();
    stats
}

#[test]
fn every_call_works_on_both_back_ends_with_and_without_the_preload() {
    let sdk = Sdk::install();
    let (rig, everything) = (build(&sdk), sdk.path("everything"));
    let source = in_repository("gpu/programs/cuda/library.cu");
    succeed(cc().arg("-xc").arg(source).args(sdk.flags()).arg("-o").arg(&everything));
    for backend in ["cpu", "cuda"] {
        let mut shared = vramp();
        shared.args(["run", "--", "env"]);
        for mut command in [Command::new("env"), shared] {
            command.arg(format!("VRAMP_BACKEND={backend}")).arg("VRAMP_STATS=stats").arg(&everything);
            rig.run(command, CARD).assert_passed();
            let stats = take_stats(&rig);
            assert!(stats["budget_bytes"] == 32 << 20 && stats["bytes_out"] != 0, "{backend}: {stats}");
        }
    }
}

#[test]
fn it_works_beside_the_programs_own_driver_calls() {
    let sdk = Sdk::install();
    let program = build(&sdk);
    program.run_plain(CARD).assert_passed();
    let (outcome, stats) = program.run_under_vramp(CARD, &["--vram", &BUDGET.to_string()]);
    outcome.assert_passed();
    assert_eq!(stats.unwrap()["peak_held_bytes"], BUDGET);
}

#[test]
fn a_rust_program_shares_the_preloads_runtime() {
    let sdk = Sdk::install();
    let (rig, mut command) = (build(&sdk), vramp());
    command.args(["run", "--vram", "16MiB", "--stats", "stats", "--"]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", "programs::rust_program"]);
    let outcome = rig.run(command, CARD);
    assert!(outcome.status.success(), "{}{}", outcome.stdout, outcome.stderr);
    assert_eq!(take_stats(&rig)["peak_live_bytes"], 25 << 20);
}

/// The test above runs this one under `vramp run`.
#[test]
fn rust_program() -> vramp::Result<()> {
    let is_under_run = std::env::var_os("VRAMP_MARKER").is_some();
    assert_eq!(vramp::sees_launches()?, is_under_run);
    if !is_under_run {
        return Ok(());
    }
    vramp::configure("vram", "1GiB")?;
    let device = vramp::Device::new(0)?;
    let (mut buffer, mut last) = (device.create_stream()?.alloc(24 << 20)?, [0]);
    buffer.upload(0, &vec![9; 24 << 20])?;
    buffer.download(0, &mut last)?;
    assert_eq!((last, device.budget()?), ([9], BUDGET));

    type Alloc = unsafe extern "C" fn(*mut u64, u64, *mut std::ffi::c_void) -> i32;
    // SAFETY: the preload exports this function of the driver's, and the stream is valid.
    unsafe {
        let alloc: Alloc = std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"cuMemAllocAsync".as_ptr()));
        assert_eq!(alloc(&mut 0, 1 << 20, buffer.stream().as_raw()), 0);
    }
    assert_eq!(vramp::stats()?.live_bytes, 25 << 20);
    assert!(device.default_stream().alloc(0).unwrap_err().to_string().contains("0 bytes"));
    Ok(())
}
