//! Tasks in C, on two devices of each kind.

use std::fs;
use std::process::Command;

use crate::common::{cc, succeed};
use crate::programs::{CARD, build, take_stats};
use crate::{Sdk, in_repository, vramp};

fn passes_with_and_without_the_preload(variables: &[&str]) {
    let sdk = Sdk::install();
    let (rig, program, source) =
        (build(&sdk), sdk.path("tasks"), in_repository("gpu/programs/cuda/tasks.cu"));
    succeed(cc().arg("-xc").arg(source).args(sdk.flags()).args(["-ldl", "-o"]).arg(&program));
    let mut shared = vramp();
    shared.args(["run", "--", "env"]);
    for mut command in [Command::new("env"), shared] {
        command.args(variables).arg("VRAMP_STATS=stats").arg(&program);
        rig.run(command, CARD).assert_passed();
        let stats = take_stats(&rig);
        assert!(stats["budget_bytes"] == 32 << 20 && stats["devices"][1]["device"] == 1, "{stats}");
    }
}

const TWO_CARDS: &str = "STANDIN_VRAM_BYTES=268435456,268435456";

#[test]
fn on_the_cpu_back_end() {
    passes_with_and_without_the_preload(&["VRAMP_BACKEND=cpu"]);
}

#[test]
fn on_two_devices_of_one_gpu() {
    passes_with_and_without_the_preload(&[]);
}

#[test]
fn on_two_gpus_in_either_order() {
    passes_with_and_without_the_preload(&[TWO_CARDS, "VRAMP_DEVICES=1,0"]);
}

#[test]
fn on_two_gpus_that_are_no_peers() {
    passes_with_and_without_the_preload(&[TWO_CARDS, "VRAMP_DEVICES=0,1", "STANDIN_NO_PEERS=1"]);
}

#[test]
fn the_manuals_example_runs_and_devices_divide_their_gpu() {
    let (sdk, manual) = (Sdk::install(), fs::read_to_string(in_repository("docs/library.md")).unwrap());
    let example = manual.split_once(" file:scale.c\n").unwrap().1;
    fs::write(sdk.path("sum.c"), example.split_once("```").unwrap().0).unwrap();
    succeed(cc().arg(sdk.path("sum.c")).args(sdk.flags()).arg("-o").arg(sdk.path("sum")));
    let rig = build(&sdk);
    let run = |devices: &str| {
        let mut command = Command::new("env");
        command.arg(format!("VRAMP_DEVICES={devices}")).arg("VRAMP_STATS=stats").arg(sdk.path("sum"));
        rig.run(command, CARD)
    };
    let budgets = ["0", "0,0,0"].map(|devices| {
        assert_eq!(run(devices).stdout, "2 4 6\n");
        take_stats(&rig)["budget_bytes"].as_u64().unwrap()
    });
    assert_eq!(budgets, [192 << 20, 64 << 20]);
    assert!(run("0,1").stderr.contains("names GPU 1"));
}
