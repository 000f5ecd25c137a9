//! `vramp sdk` with the manual's C example, in the cases that the manual does not show.

use std::fs;
use std::process::Command;

use crate::common::{cc, succeed};
use crate::{Sdk, in_repository, tool, vramp};

fn example(file: &str) -> String {
    let manual = fs::read_to_string(in_repository("docs/library.md")).unwrap();
    manual.split_once(&format!(" file:{file}\n")).unwrap().1.split_once("```").unwrap().0.into()
}

fn with_example() -> Sdk {
    let sdk = Sdk::install();
    fs::write(sdk.path("load.c"), example("load.c")).unwrap();
    fs::write(sdk.path("data"), [1; 5000]).unwrap();
    sdk
}

fn assert_loads(sdk: &Sdk, program: &str) {
    let mut shared = vramp();
    shared.args(["run", "--"]).arg(sdk.path(program));
    for mut command in [Command::new(sdk.path(program)), shared] {
        assert_eq!(succeed(command.arg(sdk.path("data")).env("VRAMP_BACKEND", "cpu")), b"5000 bytes live\n");
    }
}

#[test]
fn cmake_finds_it_unless_it_is_too_old() {
    let (sdk, Some(cmake)) = (with_example(), tool("CMAKE", "cmake")) else { return };
    let mut configure = cmake();
    configure.current_dir(sdk.path("")).args(["-B", "build"]);
    configure.arg(format!("-DCMAKE_PREFIX_PATH={}", sdk.path("sdk").display()));
    fs::write(sdk.path("CMakeLists.txt"), example("CMakeLists.txt")).unwrap();
    succeed(&mut configure);
    succeed(cmake().arg("--build").arg(sdk.path("build")));
    assert_loads(&sdk, "build/load");

    fs::write(sdk.path("CMakeLists.txt"), example("CMakeLists.txt").replace("vramp 0.1", "vramp 99"))
        .unwrap();
    assert!(String::from_utf8_lossy(&configure.output().unwrap().stderr).contains("version \"99\""));
}

#[test]
fn no_gpu_and_an_old_preload_are_errors_with_a_way_out() {
    let sdk = with_example();
    succeed(cc().arg(sdk.path("load.c")).args(sdk.flags()).arg("-o").arg(sdk.path("load")));
    succeed(cc().args(["-shared", "old_preload.c", "-o"]).arg(sdk.path("old.so")));
    for (variable, value, words) in [
        ("CUDA_VISIBLE_DEVICES", "".into(), "VRAMP_BACKEND=cpu"),
        ("LD_PRELOAD", sdk.path("old.so"), "too old for vramp_configure; upgrade"),
    ] {
        let mut load = Command::new(sdk.path("load"));
        let output =
            load.arg(sdk.path("data")).env_remove("VRAMP_BACKEND").env(variable, value).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains(words), "{said}");
    }
}

#[test]
fn the_library_alone_is_the_same_file() {
    let (sdk, path) =
        (Sdk::install(), String::from_utf8(succeed(vramp().args(["sdk", "--library"]))).unwrap());
    assert!(fs::read(path.trim_end()).unwrap() == fs::read(sdk.path("sdk/lib/libvramp.so")).unwrap());
    let refusal = vramp().args(["sdk", "--prefix"]).arg(sdk.path("sdk/include/vramp.h")).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("choose another --prefix"));
}
