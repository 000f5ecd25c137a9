//! Damaged, hostile and merely unusual files.

use std::io::Read;

use serde_json::{Value, json};
use vramp_sdfg::limits::*;
use vramp_sdfg::*;

use crate::build::*;
use crate::sizes::size;

fn sample() -> Value {
    let inner =
        graph(json!({"a": argument("K"), "c": transient("K*t")}), sequence(vec![work(&["a"], &["c"])]));
    let kernel = map("GPU_Device", "0:N - 1", ["a[0:N - 1]", "b[i]", "b"], None);
    let body = vec![
        kernel,
        when("a[0]", vec![json!({"type": "BreakBlock"})]),
        call(inner, json!({"K": "N"}), &["a"], &[]),
    ];
    let blocks = vec![work(&[], &["v"]), for_loop(["t = 0", "t < 3", "t = t + 1"], body), work(&["b"], &[])];
    let arrays = json!({"a": argument("N"), "b": transient("n"), "v": of_kind("ArrayView", transient("2"))});
    graph(arrays, machine(blocks, &[(0, 1, "n := N + 1"), (1, 2, ""), (2, 1, "b[0]")]))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, Default::default()).read_to_end(&mut packed).unwrap();
    packed
}

/// Reads and counts all that there is to count.
fn count(file: &[u8]) -> Result<u64, String> {
    let (sdfg, given) = (read(file).map_err(|error| error.to_string())?, symbols(&[("N", 10)]));
    let peak = kernels(&sdfg, &given).and(liveness(&sdfg, &given)).map_err(|error| error.to_string())?;
    Ok(peak.peak(Measure::Live, None).bytes)
}

fn refusal(file: impl ToString) -> String {
    count(file.to_string().as_bytes()).unwrap_err()
}

#[test]
fn files_read_the_same_however_they_are_saved() {
    let windows = format!("\u{feff}{:#}\n", sample()).replace('\n', "\r\n");
    for file in [sample().to_string().into_bytes(), gzip(windows.as_bytes()), windows.into_bytes()] {
        assert_eq!(count(&file), Ok(10 + 11 + 20));
    }
    let with_history = with(sample(), json!({"orig_sdfg": sample()}));
    assert_eq!(load(&with_history).graphs.len(), 2);
}

#[test]
fn edits_keep_every_other_byte() {
    let text = r#"{"type": "SDFG", "nodes": [], "edges": [], "attributes": {"_arrays": {
        "a": {"type": "Scalar", "attributes": { }}, "b": {"type": "Scalar", "attributes": {"pool" : false }}}}}"#;
    let edits = [(1, "pool"), (1, "x"), (0, "x"), (0, "y")].map(|(array, key)| Edit {
        graph: 0,
        array,
        key,
        json: "true",
    });
    let expected = text.replace("{ }", r#"{"x": true, "y": true }"#).replace("false", r#"true, "x": true"#);
    assert_eq!(read(text.as_bytes()).unwrap().edited(&edits), expected);
}

#[test]
fn wrong_files_name_the_place_and_the_cause() {
    let text = format!("{:#}", sample());
    let line = |part: &str| text[..text.find(part).unwrap()].split('\n').count();
    let changes = [
        (r#""transient": true"#, r#""transient": 7"#, "expected a boolean"),
        (r#""dst": "1""#, r#""dst": "70""#, "node `70`"),
        (r#""type": "BreakBlock""#, r#""type": "Goto""#, "`Goto` is no known block"),
    ];
    for (old, new, cause) in changes {
        let error = refusal(text.replacen(old, new, 1));
        assert!(error.starts_with(&format!("line {}, ", line(old))) && error.contains(cause), "{error}");
    }
    (1..text.len()).step_by(97).for_each(|end| assert!(refusal(&text[..end]).contains("cut short"), "{end}"));
    assert!(count(&gzip(text.as_bytes())[..200]).unwrap_err().contains("reading failed after"));
    assert!(refusal(text.replace(r#""data": "v""#, r#""data": "w""#)).contains("declares no `w`"));
    assert!(refusal("").contains("empty") && refusal("id,size").contains("not a JSON object"));
    assert!(refusal(json!({"traceEvents": []})).contains("JSON of another kind"));
}

#[test]
fn the_limits_hold_and_all_within_them_fits_the_stack() {
    assert!(refusal(format!("{{\"a\": {}", "[".repeat(1 << 20))).contains("nesting of JSON"));
    for text in ["(".repeat(999), "-".repeat(999), "2**".repeat(999), "2%".repeat(999), "f(".repeat(999)] {
        assert!(size(&(text + "1")).unwrap_err().contains("nests deeper"));
    }
    assert_eq!(size(&("1+".repeat(5000) + "1")), Ok(5001));
    assert!(size(&"1+".repeat(MAX_EXPRESSION_BYTES)).unwrap_err().contains("longer than"));
    let wrap = |levels: usize, head: &str, tail: &str| {
        let inner = r#"{"type": "SDFGState", "nodes": [], "edges": []}"#;
        let blocks = head.repeat(levels) + inner + &tail.repeat(levels);
        count(
            format!(r#"{{"type": "SDFG", "attributes": {{}}, "edges": [], "nodes": [{blocks}]}}"#).as_bytes(),
        )
    };
    assert_eq!(
        wrap(MAX_JSON_NESTING / 2 - 2, r#"{"type": "LoopRegion", "edges": [], "nodes": ["#, "]}"),
        Ok(0)
    );
    let nested = r#"{"type": "SDFGState", "edges": [], "nodes": [{"type": "NestedSDFG", "attributes":
        {"sdfg": {"type": "SDFG", "attributes": {}, "edges": [], "nodes": ["#;
    assert_eq!(wrap(MAX_JSON_NESTING / 6 - 1, nested, "]}}}]}"), Ok(0));
    let chain = Vec::from_iter((0..2000).map(|n| format!("n{n} := n{} + n{}", n + 1, n + 1))).join(";");
    let body = machine(vec![work(&[], &[]); 2], &[(0, 1, &chain)]);
    assert!(refusal(graph(json!({"a": argument("n0")}), body)).contains("defined deeper"));
    let ladder =
        Vec::from_iter((1..200).flat_map(|block| [(block - 1, block, "c"), (block, block - 1, "c")]));
    assert!(
        refusal(graph(json!({}), machine(vec![work(&[], &[]); 200], &ladder)))
            .contains("nesting of state cycles")
    );
}

fn random_expression(rng: &mut fastrand::Rng) -> String {
    let tokens = "N t i n 0 1 2 7 1e30 0.5 9223372036854775807 + - * / // % ** << < == ( ( ) ) , Max( Mod( \
                  int_ceil( floor( a[ ] not if else and $ . é (~";
    let tokens: Vec<_> = tokens.split(' ').collect();
    let operand = |rng: &mut fastrand::Rng| tokens[rng.usize(..11)];
    let mut text = operand(rng).to_owned();
    for _ in 0..rng.usize(..8) {
        text = match rng.u8(..12) {
            0 => format!("{text} {}", tokens[rng.usize(..tokens.len())]),
            1..4 => format!("{}{text}, {})", tokens[rng.usize(26..29)], operand(rng)),
            _ => format!("({text}) {} {}", tokens[rng.usize(11..21)], operand(rng)),
        };
    }
    text
}

/// The largest size over a loop is checked against each of its rounds.
#[test]
fn random_expressions_never_panic_or_fall_short() {
    let (mut rng, mut compared) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let text = random_expression(&mut rng);
        let body = sequence(vec![for_loop(["t = -3", "t < 6", "t = t + 1"], vec![work(&[], &["a"])])]);
        let bytes = |body: Value, t| {
            let given = symbols(&[("N", 10), ("i", -2), ("n", 3), ("t", t)]);
            arrays(&load(&graph(json!({"a": transient(&text)}), body)), &given).map(|all| all[0].bytes).ok()
        };
        if let Some(largest) = bytes(body, 0).filter(|_| text.contains('t')) {
            assert_eq!((-3..6).filter_map(|t| bytes(sequence(vec![]), t)).max(), Some(largest), "{text}");
            compared += 1;
        }
    }
    assert!(compared > 150, "{compared}");
}

#[test]
fn randomly_damaged_files_never_panic() {
    let (mut rng, mut counted) = (fastrand::Rng::with_seed(2), 0);
    let words =
        ["0", "1", "2", "3", "a", "b", "v", "t", "MapEntry", "MapExit", "AccessNode", "views", "set", "IN_1"];
    let sample = sample().to_string();
    for _ in 0..2000 {
        let mut parts: Vec<_> = sample.split('"').map(String::from).collect();
        for _ in 0..rng.usize(1..4) {
            let string = rng.usize(..parts.len() / 2) * 2 + 1;
            parts[string] =
                if rng.bool() { rng.choice(words).unwrap().into() } else { random_expression(&mut rng) };
        }
        let mut file = parts.join("\"").into_bytes();
        if rng.u8(..4) == 0 {
            let place = rng.usize(..file.len());
            file[place] = rng.u8(..);
        }
        match count(&file) {
            Ok(_) => counted += 1,
            Err(error) => assert!(!error.contains('\n'), "{error}"),
        }
    }
    assert!(counted > 100, "{counted}");
}
