//! The preload library is put in a fit place, whole, and loaded once.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{VRAMP, World, succeeds};

#[test]
fn the_library_is_loaded_once_and_before_the_users() {
    let world = World::new();
    let script = r#"grep -q libvramp_preload.so /proc/$$/maps && echo "$LD_PRELOAD""#;
    let mut nested = world.shell(&["--quiet", VRAMP, "run"], script);
    let (out, err) = succeeds(nested.env("LD_PRELOAD", "libm.so.6"));
    let (ours, theirs) = out.split_once(':').unwrap();
    assert!(Path::new(ours).starts_with(world.path("home/.cache/vramp")), "{ours}");
    assert_eq!((theirs, err.as_str()), ("libm.so.6\n", ""));
}

#[test]
fn ranks_that_start_together_all_load_the_library() {
    let world = World::new();
    let start = |_| {
        let mut rank = world.shell(&["--quiet"], "grep -q libvramp_preload.so /proc/$$/maps");
        rank.spawn().unwrap()
    };
    for mut rank in (0..8).map(start).collect::<Vec<_>>() {
        assert!(rank.wait().unwrap().success());
    }
}

#[test]
fn an_unfit_home_is_passed_over_and_a_damaged_library_replaced() {
    let world = World::new();
    fs::create_dir(world.path("my home")).unwrap();
    let library = || {
        let mut command = world.shell(&["--quiet"], r#"printf %s "$LD_PRELOAD""#);
        PathBuf::from(succeeds(command.env("HOME", world.path("my home"))).0)
    };
    let path = library();
    assert!(path.starts_with(world.path("tmp")), "{path:?}");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert!(fs::read(library()).unwrap() == whole);
}
