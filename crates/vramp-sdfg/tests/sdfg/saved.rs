//! Files that DaCe saved, which are kept outside the repository.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use vramp_sdfg::*;

fn each_file(check: impl Fn(&str, &Sdfg, &Symbols, &Value)) {
    for folder in ["sdfg", "sdfg_public"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(folder);
        let Ok(expected) = fs::read(folder.join("expected.json")) else {
            return eprintln!("skipped: ../shared/data is absent");
        };
        let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
        assert!(!expected.is_empty());
        for (name, figures) in expected {
            let sdfg =
                read(File::open(folder.join(&name)).unwrap()).unwrap_or_else(|e| panic!("{name}: {e}"));
            check(&name, &sdfg, &serde_json::from_value(figures["symbols"].clone()).unwrap(), &figures);
        }
    }
}

/// Both lists in order, to name the first difference rather than print thousands of rows.
fn assert_same(name: &str, mut ours: Vec<Value>, mut theirs: Vec<Value>) {
    [&mut ours, &mut theirs].into_iter().for_each(|rows| rows.sort_by_cached_key(Value::to_string));
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{name}"));
    assert_eq!(ours.len(), theirs.len(), "{name}");
}

fn rows(list: &Value, keys: &[&str]) -> Vec<Value> {
    let counted = list.as_array().unwrap().iter().filter(|row| row["counted"] != false);
    counted.map(|row| keys.iter().map(|key| row[key].clone()).collect()).collect()
}

#[test]
fn arrays_and_their_sums_are_as_dace_counts_them() {
    each_file(|name, sdfg, symbols, expected| {
        let arrays = arrays(sdfg, symbols).unwrap_or_else(|error| panic!("{name}: {error}"));
        let both = ["name", "storage", "lifetime", "transient", "top_level", "referenced", "bytes"];
        let ours = rows(&json!(arrays), &[&both[..], &["graph", "pooled", "in_map"]].concat());
        assert_same(
            name,
            ours,
            rows(&expected["arrays"], &[&both[..], &["sdfg", "pool", "sdfg_in_map"]].concat()),
        );
        let sums = by_storage(&arrays);
        assert_eq!(sums.len(), expected["storage"].as_object().unwrap().len(), "{name}");
        // DaCe's sums include views.
        let as_owners: Vec<_> = arrays.iter().map(|array| Array { view: false, ..array.clone() }).collect();
        for (storage, with_views) in by_storage(&as_owners) {
            let mut figures = json!(StorageBytes { views: sums[&storage].views, ..with_views });
            figures["unresolved"] = 0.into();
            assert_eq!(figures, expected["storage"][&storage], "{name}");
            assert_eq!(sums[&storage].total + sums[&storage].views, with_views.total, "{name}");
        }
        assert_eq!(unused_symbols(sdfg, symbols), [""; 0], "{name}");
    });
}

#[test]
fn kernels_move_the_bytes_that_dace_counts() {
    each_file(|name, sdfg, symbols, expected| {
        let kernels = kernels(sdfg, symbols).unwrap_or_else(|error| panic!("{name}: {error}"));
        let theirs = rows(&expected["kernels"], &["sdfg", "label", "bytes"]);
        assert_same(name, rows(&json!(kernels), &["graph", "label", "bytes"]), theirs);
        assert!(
            kernels.iter().all(|kernel| kernel.gpu == name.contains("gpu")) || name.contains("storages"),
            "{name}"
        );
    });
}

#[test]
fn what_is_live_is_allocated() {
    each_file(|name, sdfg, symbols, _| {
        let liveness = liveness(sdfg, symbols).unwrap_or_else(|error| panic!("{name}: {error}"));
        for Buffer { array, live, allocated, .. } in &liveness.buffers {
            let bounds =
                [allocated.start, live.start, live.end - 1, allocated.end - 1, liveness.steps.len() - 1];
            assert!(bounds.is_sorted(), "{name}: {}", array.name);
        }
    });
}
