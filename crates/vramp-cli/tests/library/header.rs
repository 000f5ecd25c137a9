//! The header says what the Rust source does.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::mem::offset_of;

use vramp_capi::{RawAccess, RawAllocator, RawFrame, RawPart, RawStats, RawTask, RawTaskStats};

use crate::common::{cc, succeed};
use crate::{Sdk, in_repository, tool};

/// The Python package's own functions, which are no part of the promise.
const PRIVATE: &str = "vramp_py_";

fn c_type(rust: &str) -> String {
    match rust.split_once(' ') {
        Some(("*mut", rest)) => format!("{} *", c_type(rest)),
        Some(("*const", rest)) => format!("{} const *", c_type(rest)),
        _ => match rust {
            "u64" => "uint64_t".into(),
            "RawTaskStats" => "vramp_task_stats".into(),
            "usize" => "size_t".into(),
            _ if rust.starts_with("c_") => rust[2..].into(),
            _ => format!("vramp_{}", rust.trim_start_matches("Raw").to_lowercase()),
        },
    }
}

/// A C program that compiles and returns 0 only if every function, constant and layout agrees.
fn comparison() -> String {
    let files = fs::read_dir(in_repository("crates/vramp-capi/src")).unwrap();
    let source: String = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok()).collect();
    let mut c = "#include <vramp.h>\nint main(void) {\n".to_owned();
    for declaration in source.split("fn vramp_").skip(1).filter(|rest| !rest.starts_with("py_")) {
        let (name, rest) = declaration.split_once('(').unwrap();
        let (parameters, rest) = rest.split_once(')').unwrap();
        let types: Vec<_> =
            parameters.split(',').filter_map(|one| Some(c_type(one.split_once(": ")?.1.trim()))).collect();
        let types = if types.is_empty() { "void".into() } else { types.join(", ") };
        let result =
            rest.strip_prefix(" -> ").map_or("int".into(), |rest| c_type(rest.split_once(" {").unwrap().0));
        writeln!(c, "{result} (*is_{name})({types}) = vramp_{name}; (void)is_{name};").unwrap();
    }
    let mut equal =
        |c_side: String, value: String| writeln!(c, "if ({c_side} != {value}) return __LINE__;").unwrap();
    for constant in source.lines().filter_map(|line| line.strip_prefix("pub const VRAMP_")) {
        let (name, value) = (constant.split_once(':').unwrap().0, constant.split_once("= ").unwrap().1);
        equal(format!("VRAMP_{name}"), value.replace(';', ""));
    }
    macro_rules! layout {
        ($rust:ty | $public:ty, $($rest:tt)*) => {
            layout!($rust, $($rest)*);
            layout!($public, $($rest)*);
        };
        ($rust:ty, $c:literal, $($field:ident)*) => {
            equal(format!("sizeof({})", $c), size_of::<$rust>().to_string());
            $(equal(format!("offsetof({}, {})", $c, stringify!($field)), offset_of!($rust, $field).to_string());)*
        };
    }
    layout!(RawPart, "vramp_part", address offset bytes);
    layout!(RawAccess, "vramp_access", data mode);
    layout!(RawAllocator, "vramp_allocator", allocate deallocate user release);
    layout!(RawFrame, "vramp_frame", addresses count stream device);
    layout!(RawTask, "vramp_task", name accesses count body user user_bytes release place device);
    layout!(RawTaskStats | vramp::tasks::TaskStats, "vramp_task_stats", tasks failed_tasks bytes_to_device
        bytes_to_host bytes_between_devices host_bytes peak_host_bytes);
    layout!(RawStats | vramp::Stats, "vramp_stats", budget_bytes host_limit_bytes allocations live_bytes
        peak_live_bytes held_bytes peak_held_bytes host_bytes peak_host_bytes pinned_bytes bytes_in bytes_out
        disk_read_bytes disk_written_bytes stall_seconds graph_hits graph_misses graph_updates graph_evictions
        graph_nodes graph_bytes peak_graph_bytes file_read_bytes file_written_bytes file_cached_bytes
        gds_read_bytes gds_written_bytes);
    c + "return 0;\n}\n"
}

#[test]
fn signatures_constants_and_layouts_agree_in_c99_and_cpp() {
    let (sdk, source) = (Sdk::install(), comparison());
    assert!(source.contains("= vramp_file_read;") && source.contains("VRAMP_ERROR_FILE != 5"), "{source}");
    fs::write(sdk.path("agree.c"), source).unwrap();
    let cpp = tool("CXX", "c++").map(|cpp| (cpp(), ["-xc++", "-std=c++11"]));
    for (mut compiler, language) in [(cc(), ["-xc", "-std=c99"])].into_iter().chain(cpp) {
        compiler.args(language).args(["-pedantic", "-Wall", "-Wextra", "-Werror"]).arg(sdk.path("agree.c"));
        succeed(compiler.args(sdk.flags()).arg("-o").arg(sdk.path("agree")));
        succeed(&mut std::process::Command::new(sdk.path("agree")));
    }
}

#[test]
fn the_library_exports_what_the_header_declares_and_nothing_else() {
    let (sdk, Some(nm)) = (Sdk::install(), tool("NM", "nm")) else { return };
    let listed = succeed(nm().args(["-D", "--defined-only"]).arg(sdk.path("sdk/lib/libvramp.so")));
    let listed = String::from_utf8(listed).unwrap();
    let exported = listed.lines().filter_map(|line| line.rsplit(' ').next());
    let header = fs::read_to_string(sdk.path("sdk/include/vramp.h")).unwrap();
    let declarations = header.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let declared = declarations.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    assert_eq!(
        exported.filter(|name| !name.starts_with(PRIVATE)).collect::<BTreeSet<_>>(),
        declared.collect()
    );
}
