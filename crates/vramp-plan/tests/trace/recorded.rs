//! Traces of real jobs, which are kept outside the repository.

use std::fs::{self, File};
use std::path::Path;

use vramp_plan::trace::{PassedOver, read};

#[test]
fn recorded_traces_give_the_expected_figures() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/traces");
    let Ok(expected) = fs::read(folder.join("expected.json")) else {
        return eprintln!("skipped: ../shared/data/traces is absent");
    };
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
    assert!(!expected.is_empty());
    for (name, figures) in expected {
        let recording = read(File::open(folder.join(&name)).unwrap()).unwrap();
        let [(0, trace)] = &recording.devices[..] else { panic!("{name} is not of device 0 alone") };
        assert_eq!(figures["allocations"], trace.allocations(), "{name}");
        assert_eq!(figures["peak_live_bytes"], trace.peak_live_bytes(), "{name}");
        assert_eq!(recording.passed_over, PassedOver::default(), "{name}");
    }
}
