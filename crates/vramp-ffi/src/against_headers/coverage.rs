//! Checks that each function in NVIDIA's headers is either hooked or listed as harmless.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::harmless::{self, WITH_ADDRESSES, WITHOUT_ADDRESSES, listed, split};
use crate::lookup::all_hooks;

const HEADERS: &str = "cuda.h cudaTypedefs.h cudaGL.h cudaGLTypedefs.h cudaEGL.h cudaEGLTypedefs.h \
    cudaVDPAU.h cudaVDPAUTypedefs.h cudaProfilerTypedefs.h";

fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some((before, rest)) = text.split_once("/*") {
        code += before;
        text = rest.split_once("*/").unwrap().1;
    }
    (code + text).lines().flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect()
}

fn words(code: &str) -> Vec<&str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect()
}

/// The declarations at the top level, from every branch of the preprocessor.
fn declarations(code: &str) -> Vec<String> {
    let lines =
        code.lines().filter(|line| !line.trim_start().starts_with('#') && !line.contains("extern \"C\""));
    let (mut found, mut depth) = (vec![String::new()], 0u32);
    for c in lines.flat_map(|line| line.chars().chain([' '])) {
        depth = depth.saturating_add_signed(i32::from(c == '{') - i32::from(c == '}'));
        match c {
            ';' if depth == 0 => found.push(String::new()),
            _ => found.last_mut().unwrap().push(c),
        }
    }
    found
}

/// The names that a declaration gives to a type.
fn type_names<'a>(words: &[&'a str]) -> Vec<&'a str> {
    match *words {
        ["typedef", _, "CUDA_CB", callback, ..] => vec![callback],
        ["struct" | "union", tag, ..] => vec![tag],
        ["typedef", "struct" | "union", tag, .., name] if tag.starts_with("CU") => vec![tag, name],
        ["typedef", .., name] => vec![name],
        _ => Vec::new(),
    }
}

/// The base name of each function that `code` declares, and whether it takes a device address.
fn functions(code: &str) -> BTreeMap<String, bool> {
    let declarations = declarations(code);
    let declarations: Vec<_> = declarations.iter().map(|declaration| words(declaration)).collect();
    let (mut addresses, mut known) = (BTreeSet::from(["CUdeviceptr", "CUdeviceptr_v1", "CUdeviceptr_v2"]), 0);
    // A structure may be named before it is defined.
    while std::mem::replace(&mut known, addresses.len()) < addresses.len() {
        for words in declarations.iter().filter(|words| !words.contains(&"CUDAAPI")) {
            if words.iter().any(|word| addresses.contains(word)) {
                addresses.extend(type_names(words));
            }
        }
    }
    let mut found = BTreeMap::new();
    for words in &declarations {
        let name = words.iter().skip_while(|word| **word != "CUDAAPI").nth(1);
        if let Some(name) =
            name.map(|name| name.trim_start_matches("PFN_")).filter(|name| name.starts_with("cu"))
        {
            let has_address = words.iter().any(|word| addresses.contains(word));
            *found.entry(split(name).0.to_owned()).or_default() |= has_address;
        }
    }
    found
}

pub fn check(folders: &[PathBuf]) {
    let paths = folders.iter().flat_map(|folder| HEADERS.split(' ').map(|name| folder.join(name)));
    let code: String = paths.map(|path| without_comments(&std::fs::read_to_string(path).unwrap())).collect();
    for major in [12, 13] {
        assert!(code.contains(&format!("#define CUDA_VERSION {major}")), "no headers of CUDA {major}");
    }
    let (functions, mut faults) = (functions(&code), BTreeSet::new());
    let hooked: BTreeSet<_> = all_hooks().map(|hook| hook.base).collect();
    assert!(hooked.iter().all(|base| functions.contains_key(*base)), "the headers were misread");
    assert!(functions["cuMemcpy3DBatchAsync"] && !functions["cuInit"], "the structures were misread");

    for symbol in functions.keys().map(String::as_str).chain(words(&code)) {
        let (base, _) = split(symbol);
        if functions.contains_key(base) && !hooked.contains(base) && !harmless::includes(symbol) {
            faults.insert(format!("{symbol} is neither hooked nor listed"));
        }
    }
    for (groups, with_address) in [(WITH_ADDRESSES, true), (WITHOUT_ADDRESSES, false)] {
        faults.extend(listed(groups).filter_map(|(base, _)| match functions.get(base) {
            _ if hooked.contains(base) => Some(format!("{base} is hooked, so take it off the list")),
            None => Some(format!("{base} is in no header")),
            Some(true) if !with_address => Some(format!("{base} takes an address, so it needs a reason")),
            Some(_) => None,
        }));
    }
    assert!(faults.is_empty(), "see harmless.rs: {faults:#?}");
}

#[test]
fn an_address_is_found_through_nested_structures() {
    let code = "typedef struct CUa_st CUa; typedef struct { CUa *inner; } CUb; typedef CUb CUc;
        struct CUa_st { union { CUdeviceptr_v2 at; } u; int flags; }; /* CUresult CUDAAPI cuNo(CUa a); */
        CUresult CUDAAPI\ncuDeep_v2(const CUc *c); typedef CUresult (CUDAAPI *PFN_cuFlat_v2000)(int flags);";
    let expected = [("cuDeep".to_owned(), true), ("cuFlat".to_owned(), false)];
    assert_eq!(functions(&without_comments(code)), expected.into());
}
