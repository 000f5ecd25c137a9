//! What the launcher says and writes of a run once it is over.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use libc::SIGKILL;

use crate::{MARK, VRAMP, World, succeeds};

const NOTHING_INTERCEPTED: &str = "no CUDA allocation was intercepted";

#[test]
fn a_run_without_allocations_says_so_and_writes_zeros() {
    let world = World::new();
    fs::create_dir(world.path("50%p")).unwrap();
    let (pid, err) =
        succeeds(world.shell(&["--stats", "%p.json"], "cd /; echo $$").current_dir(world.path("50%p")));
    assert!(err.contains(NOTHING_INTERCEPTED) && err.lines().count() == 1, "{err}");
    let json = fs::read(world.path(&format!("50%p/{}.json", pid.trim()))).unwrap();
    let stats: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let fields = "peak_live_bytes peak_held_bytes peak_host_bytes bytes_in bytes_out disk_read_bytes \
                  disk_written_bytes stall_seconds";
    for field in fields.split(' ') {
        assert_eq!(stats[field].as_f64(), Some(0.0), "{field}");
    }
}

#[test]
fn an_allocation_silences_every_enclosing_launcher() {
    let world = World::new();
    let script = format!(r#"{MARK}; echo real > "$VRAMP_STATS""#);
    let (_, err) = succeeds(&mut world.shell(&["--stats", "s.json", VRAMP, "run"], &script));
    assert_eq!((err, fs::read_to_string(world.path("s.json")).unwrap()), ("".into(), "real\n".into()));
}

#[test]
fn old_statistics_never_pass_for_new_ones() {
    let world = World::new();
    succeeds(&mut world.shell(&["--stats", "s.json"], "true"));
    let status = world.shell(&["--stats", "s.json"], &format!("{MARK}; kill -KILL $$")).status().unwrap();
    assert_eq!(status.signal(), Some(SIGKILL));
    assert_eq!(fs::read_to_string(world.path("s.json")).unwrap(), "");
}

#[test]
fn a_flag_that_lacks_its_file_does_not_empty_the_program() {
    let (world, script) = (World::new(), "{ echo mine; }");
    world.write("job.sh", script);
    for flag in ["--stats", "--record", "--timeline"] {
        let output = world.run(&[flag, "job.sh", "sh", "job.sh"]).output().unwrap();
        let err = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(125) && err.contains(&format!("{flag} would replace")), "{err}");
        assert_eq!(fs::read_to_string(world.path("job.sh")).unwrap(), script);
    }
}
