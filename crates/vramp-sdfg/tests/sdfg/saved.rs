//! Files that DaCe saved, which are kept outside the repository.

use std::fs::{self, File};
use std::path::Path;

use serde_json::Value;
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

#[test]
fn all_descriptors_are_found() {
    each_file(|name, sdfg, _, expected| {
        let count: usize = sdfg.graphs.iter().map(|graph| graph.arrays.len()).sum();
        assert_eq!(count, expected["arrays"].as_array().unwrap().len(), "{name}");
    });
}
