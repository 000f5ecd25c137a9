//! Checks the bindings, and the stand-in library, against NVIDIA's own `cufile.h`.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use super::sys::*;

const STANDIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../vramp-standin/cufile.c");

fn in_c(rust: &str) -> &'static str {
    match rust {
        "()" => "void",
        "i32" => "int32_t",
        "i64" => "int64_t",
        "usize" => "size_t",
        "isize" => "ssize_t",
        "Status" => "CUfileError_t",
        "*mut c_void" => "void *",
        "*const c_void" => "const void *",
        "*mut *mut c_void" => "void **",
        "*mut Description" => "CUfileDescr_t *",
        _ => panic!("{rust} has no C type here"),
    }
}

fn claims() -> Vec<String> {
    let figures = [
        (DRIVER_ALREADY_OPEN as usize, "CU_FILE_DRIVER_ALREADY_OPEN"),
        (HANDLE_TYPE_FD as usize, "CU_FILE_HANDLE_TYPE_OPAQUE_FD"),
        (0, "CU_FILE_SUCCESS"),
        (size_of::<Status>(), "sizeof(CUfileError_t)"),
        (offset_of!(Status, code), "offsetof(CUfileError_t, err)"),
        (offset_of!(Status, driver_code), "offsetof(CUfileError_t, cu_err)"),
        (size_of::<Description>(), "sizeof(CUfileDescr_t)"),
        (offset_of!(Description, kind), "offsetof(CUfileDescr_t, type)"),
        (offset_of!(Description, handle), "offsetof(CUfileDescr_t, handle.fd)"),
        (offset_of!(Description, operations), "offsetof(CUfileDescr_t, fs_ops)"),
    ];
    let signatures = Library::SIGNATURES.iter().map(|(name, parameters, value)| {
        let parameters = parameters.iter().map(|it| in_c(it)).collect::<Vec<_>>().join(", ");
        let parameters = if parameters.is_empty() { "void" } else { &parameters };
        format!("__builtin_types_compatible_p(__typeof__({name}), {} ({parameters}))", in_c(value))
    });
    figures.iter().map(|(rust, c)| format!("{rust} == {c}")).chain(signatures).collect()
}

#[test]
fn the_bindings_and_the_standin_match_cufile_h() {
    let Some(folders) = std::env::var_os("VRAMP_TEST_CUDA_INCLUDE") else {
        let notice = "VRAMP_TEST_CUDA_INCLUDE is unset; scripts/test.sh sets it";
        assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{notice}");
        _ = writeln!(std::io::stderr(), "skipped: {notice}");
        return;
    };
    let folder = std::env::split_paths(&folders).find(|folder| folder.join("cufile.h").exists());
    let mut source = format!("#include <cufile.h>\n#include \"{STANDIN}\"\n");
    // A macro would mean that the symbol has another name.
    source.extend(
        Library::SIGNATURES.iter().map(|(name, ..)| format!("#ifdef {name}\n#error {name}\n#endif\n")),
    );
    source.extend(claims().iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    let mut compiler = Command::new("cc")
        .args(["-fsyntax-only", "-w", "-D_GNU_SOURCE", "-xc", "-", "-I"])
        .arg(folder.expect("no folder of VRAMP_TEST_CUDA_INCLUDE has cufile.h; run scripts/test.sh"))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "see the compiler's messages above");
}
