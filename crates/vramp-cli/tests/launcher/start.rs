//! What the program is started with, and what keeps it from starting.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::{VRAMP, World, succeeds};

#[track_caller]
fn assert_refused(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(status), 1), "{message}");
    assert!(message.starts_with("vramp: ") && message.contains(words), "{message}");
    assert_eq!(output.stdout, b"");
}

#[test]
fn arguments_streams_and_status_pass_through() {
    let world = World::new();
    world.write("input", "in\n");
    let script = r#"cat; printf '[%s]' "$@"; echo err >&2; exit 42"#;
    let mut command = world.run(&["--quiet", "sh", "-c", script, "sh", "--vram", "", "--", "--help"]);
    let output = command.stdin(File::open(world.path("input")).unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert_eq!(String::from_utf8_lossy(&output.stdout), "in\n[--vram][][--][--help]");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "err\n");
    assert_eq!(fs::read_dir(world.path("tmp")).unwrap().count(), 0, "the marker was left behind");
}

#[test]
fn the_program_inherits_the_same_descriptors() {
    let world = World::new();
    let open_in = |launcher: &str| {
        let script = format!("{launcher} sh -c 'ls /proc/$$/fd; true' <&- 7</dev/null");
        succeeds(world.command("sh").args(["-c", &script, VRAMP])).0
    };
    assert_eq!(open_in(r#""$0" run"#), open_in(""));
}

#[test]
fn flags_become_variables_and_win_over_them() {
    let world = World::new();
    let script = r#"echo "$VRAMP_VRAM $VRAMP_HOST $VRAMP_QUIET $VRAMP_STATS $VRAMP_KEEP_ALLOCATOR""#;
    let mut command =
        world.shell(&["--vram", "1 gb", "--quiet", "--stats=s.json", "--keep-allocator"], script);
    let (out, _) = succeeds(command.env("VRAMP_VRAM", "junk").env("VRAMP_HOST", "25%"));
    assert_eq!(out, format!("1073741824 25% 1 {} 1\n", world.path("s.json").display()));
}

#[test]
fn the_policy_reaches_the_program_and_a_wrong_one_is_refused() {
    let world = World::new();
    let echo = |flags| world.shell(flags, r#"echo "$VRAMP_POLICY""#);
    assert_eq!(succeeds(echo(&["--policy", "LRU"]).env("VRAMP_POLICY", "junk")).0, "lru\n");
    assert_eq!(succeeds(echo(&[]).env("VRAMP_POLICY", "lru")).0, "lru\n");
    assert_refused(&mut echo(&["--policy", "fifo"]), 2, "write predict or lru");
    assert_refused(echo(&[]).env("VRAMP_POLICY", "fifo"), 125, "VRAMP_POLICY");
}

#[test]
fn bad_input_gets_one_line_and_starts_nothing() {
    let world = World::new();
    let echo = |flags| world.shell(flags, "echo started");
    assert_refused(&mut echo(&["--vram", "lots"]), 2, "--vram: \"lots\" is not a size");
    assert_refused(&mut echo(&["--vram", "-1G"]), 2, "not a size");
    assert_refused(&mut echo(&["--vram", "1\n2"]), 2, "not a size");
    assert_refused(&mut echo(&["--vram", "12"]), 2, "12GiB");
    assert_refused(&mut echo(&["--vram", "1MiB"]), 2, "minimum of 16 MiB");
    assert_refused(&mut echo(&["--host", "200%"]), 2, "--host");
    assert_refused(&mut echo(&["--vrm", "1G"]), 2, "did you mean '--vram'?");
    assert_refused(&mut world.run(&[]), 2, "PROGRAM");
    assert_refused(world.command(VRAMP).arg("rum"), 2, "did you mean 'run'?");
    for variable in ["VRAMP_VRAM", "VRAMP_HOST", "VRAMP_QUIET", "VRAMP_KEEP_ALLOCATOR"] {
        assert_refused(echo(&[]).env(variable, "12"), 125, variable);
    }
    for file in ["missing/s.json", "home", "new/", "driver/libcuda.so.1/s.json"] {
        assert_refused(&mut world.shell(&["--stats", file], "echo started"), 125, "cannot write statistics");
    }
}

#[test]
fn a_program_that_cannot_start_gets_the_shells_status() {
    let world = World::new();
    world.write("train.py", "");
    world.write("orphan", "#!/no/such/interpreter\n");
    fs::set_permissions(world.path("orphan"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_refused(&mut world.run(&["no-such-program"]), 127, "PATH");
    assert_refused(&mut world.run(&["./no-such-program"]), 127, "check the path");
    assert_refused(&mut world.run(&["train.py"]), 127, "write ./train.py");
    assert_refused(&mut world.run(&["./orphan"]), 127, "interpreter is missing");
    assert_refused(&mut world.run(&["./train.py"]), 126, "permission denied");
    assert_refused(&mut world.run(&["./home"]), 126, "permission denied");
}

#[test]
fn a_driver_that_does_not_load_is_named() {
    let world = World::new();
    // A broken file hides a real driver too, so this holds on a machine that has one.
    world.write("driver/libcuda.so.1", "not a library");
    assert_refused(&mut world.shell(&[], "echo started"), 125, "driver");
}
