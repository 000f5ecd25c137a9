//! The sizes of arrays and kernels.

use serde_json::{Value, json};
use vramp_sdfg::*;

use crate::build::*;

fn bytes(program: &Value, values: &[(&str, i64)]) -> Result<u64, String> {
    let arrays = arrays(&load(program), &symbols(values)).map_err(|error| error.to_string())?;
    Ok(arrays.iter().find(|array| array.name == "a").unwrap().bytes)
}

pub fn size(text: &str) -> Result<u64, String> {
    bytes(&graph(json!({"a": argument(text)}), sequence(vec![])), &[("N", 100), ("M", 7)])
}

#[test]
fn expressions_are_exact() {
    #[rustfmt::skip]
    let cases = [
        ("8*ceiling(N/8)", 104), ("8*$M*ceiling(1/8*$N)", 728), ("N*(N + 1)/2", 5050), ("N/3*3", 100),
        ("2**3**2", 512), ("-M**2 + N", 51), ("N*2**-1", 50), ("Mod(-N, M)", 5), ("N % M + N // M", 16),
        ("Max(N, M, 3) - Min(N, M)", 93), ("int_ceil(N, M)", 15), ("__int_floor($N, 8i64)", 12),
        ("symbol($N, dtype=dace.int64, positive=True)", 100), ("SymExpr($M, 32)", 32), ("M (~32)", 32),
        ("0.07*N", 7), ("1e3", 1000), ("N if N > M and not M == 3 else 1", 100), ("1 << M", 128),
        ("Abs(M - N)", 93), ("N**(1/2)", 10), ("M/2", 4), ("N - 100", 0), ("K - K + 1", 1), ("2**53 + 1", (1 << 53) + 1),
    ];
    cases.into_iter().for_each(|(text, bytes)| assert_eq!(size(text), Ok(bytes), "{text}"));
}

#[test]
fn sizes_that_cannot_be_are_refused() {
    #[rustfmt::skip]
    let cases = [
        ("M - N", "negative"), ("N**10", "over the limit"), ("N**N**N", "overflows"), ("1/(N - 100)", "by zero"),
        ("N +", "at byte 4"), ("(N", "`)`"), ("gamma(N)", "`gamma(N)` is not known"), ("M**(1/2)", "rational"),
    ];
    for (text, cause) in cases {
        let error = size(text).unwrap_err();
        assert!(error.starts_with("array `a` of `program`: ") && error.contains(cause), "{error}");
    }
    let both_negative = with(argument("(1 - 3)*(1 - 4)"), json!({"shape": ["1 - 3", "1 - 4"]}));
    assert!(
        bytes(&graph(json!({"a": both_negative}), sequence(vec![])), &[]).unwrap_err().contains("negative")
    );
    let of_dace_2 = with(argument("$N - 5"), json!({"shape": ["$N - 5"]}));
    let error = bytes(&graph(json!({"a": of_dace_2}), sequence(vec![])), &[("N", 3)]).unwrap_err();
    assert!(error.contains("its extent `N - 5` is negative (-2)"), "{error}");
    assert!(size("gamma($N)").unwrap_err().contains("`gamma(N)` is not known"));
}

#[test]
fn types_and_defaults_are_as_in_dace() {
    let of = |kind: &str, attributes: Value| {
        let program = graph(json!({"a": {"type": kind, "attributes": attributes}}), sequence(vec![]));
        arrays(&load(&program), &Symbols::new()).map(|all| (all[0].bytes, all[0].storage.clone())).unwrap()
    };
    assert_eq!(of("Scalar", json!({})), (4, "Default".into()));
    let storage = json!({"type": "StorageType.Register", "dynamic": true});
    assert_eq!(of("Array", json!({"shape": ["2", "1 + 2"], "storage": storage})), (24, "Register".into()));
    let vector = json!({"type": "vector", "dtype": "float32", "elements": "4"});
    assert_eq!(of("Array", json!({"dtype": vector, "shape": ["3"], "total_size": "5"})).0, 80);
    assert_eq!(of("Structure", json!({"members": [["x", argument("5")], ["y", argument("6")]]})).0, 11);
}

#[test]
fn all_missing_symbols_are_named_and_those_of_kernels_apart() {
    let inner = graph(json!({"a": transient("K*C")}), sequence(vec![]));
    let inner = with(inner, json!({"constants_prop": {"C": [{"type": "Scalar"}, 3]}}));
    let body = vec![
        call(inner, json!({"K": "2*N"}), &[], &[]),
        map("GPU_Device", "0:9", ["b[0:L]", "b[i]", "b"], None),
    ];
    let program = graph(json!({"b": argument("M*P")}), sequence(body));
    let error = bytes(&program, &[("P", 0), ("K", 1)]).unwrap_err();
    assert_eq!(error, "no value for the symbol N; give it as --symbol N=VALUE");
    assert!(bytes(&program, &[]).unwrap_err().contains("symbols M, N, P;"));
    let given = [("N", 5), ("M", 1), ("P", 10), ("Q", 1)];
    assert_eq!(bytes(&program, &given), Ok(30));
    let (sdfg, mut given) = (load(&program), symbols(&given));
    assert!(matches!(kernels(&sdfg, &given), Err(Error::MissingSymbols { names, .. }) if names == ["L"]));
    given.insert("L".into(), 4);
    assert_eq!(
        Vec::from_iter(kernels(&sdfg, &given).unwrap().iter().map(|k| (k.bytes, k.gpu))),
        [(15, true)]
    );
    assert_eq!(unused_symbols(&sdfg, &given), ["Q"]);
}

#[test]
fn a_size_that_varies_is_its_largest() {
    let sized = |size: &str, body: Value| bytes(&graph(json!({"a": transient(size)}), body), &[("N", 1000)]);
    let uses = || vec![work(&[], &["a"])];
    let over = |header| sequence(vec![for_loop(header, uses())]);
    let upwards = ["i = 0", "(i < N)", "i = (i + 1)"];
    assert_eq!(sized("i + 1", over(upwards)), Ok(1000));
    assert_eq!(sized("i*(N - i)", over(upwards)), Ok(250_000));
    assert_eq!(sized("i", over(["i = 1", "(N >= i)", "i = (i + 7)"])), Ok(995));
    assert_eq!(sized("N - i", over(["i = N", "(i > 10)", "i = (i - 1)"])), Ok(989));
    assert_eq!(sized("Min(N - 1, i + 31) - i + 1", over(["i = 0", "(i < N)", "i = (i + 32)"])), Ok(32));
    let triangle = for_loop(upwards, vec![for_loop(["j = i", "(j < N)", "j = (j + 1)"], uses())]);
    assert_eq!(sized("j", sequence(vec![triangle])), Ok(999));
    let states = vec![work(&[], &[]), work(&[], &[]), work(&[], &["a"]), work(&[], &[])];
    let cycle = [(0, 1, "i := 0"), (1, 3, "(not (i < N))"), (1, 2, "(i < N)"), (2, 1, "i := (i + 1)")];
    assert_eq!(sized("i + 1", machine(states.clone(), &cycle)), Ok(1000));
    assert_eq!(sized("n", machine(states, &[(0, 1, "n := 2*N"), (1, 2, "n := 5")])), Ok(2000));
    let inner = graph(json!({"a": transient("i + 1")}), sequence(uses()));
    let mapped = sequence(vec![map("Default", "0:N - 1", ["b", "b[i]", "b"], Some(inner))]);
    assert_eq!(bytes(&graph(json!({"b": argument("N")}), mapped), &[("N", 12)]), Ok(12));
}

#[test]
fn a_symbol_that_is_set_from_data_is_asked_for() {
    for assignment in ["n := b[0]", "n := n + 1"] {
        let body = machine(vec![work(&[], &[]), work(&[], &["a"])], &[(0, 1, assignment)]);
        let program = graph(json!({"a": transient("2*n"), "b": argument("1")}), body);
        assert!(bytes(&program, &[]).unwrap_err().contains("the program sets n as it runs"), "{assignment}");
        assert_eq!(bytes(&program, &[("n", 4)]).map(|bytes| bytes >= 8), Ok(true), "{assignment}");
    }
}

#[test]
fn a_kernel_counts_ranges_without_their_unbound_starts() {
    for (read, bytes) in
        [("b[k:k]", 1), ("b[k - 1:k + 1]", 3), ("b[9:0:-2]", 5), ("b[0:9:4;1:2]", 6), ("b[5:2]", 0)]
    {
        let body = sequence(vec![map("Default", "0:9", [read, "b[i]", "b"], None)]);
        let kernels = kernels(&load(&graph(json!({"b": argument("10")}), body)), &Symbols::new()).unwrap();
        assert_eq!((kernels[0].bytes, kernels[0].gpu), (10 + bytes, false), "{read}");
    }
}
