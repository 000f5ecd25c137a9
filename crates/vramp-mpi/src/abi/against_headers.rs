//! Checks the constants against the headers of real libraries.

use std::fmt::Write as _;
use std::path::Path;
use std::process::Command;

use super::{Family, Mpi};

/// Compiles a program whose optimiser drops a call of an undefined function for each claim that holds.
fn check(header: &Path, family: Family) {
    let mut source =
        format!("#include <stddef.h>\n#include <stdint.h>\n#include {header:?}\nvoid check(void) {{\n");
    for (at, (name, value, variable)) in
        Mpi::new(family, &|_| Some(0)).unwrap().claims().into_iter().enumerate()
    {
        let value = match variable.filter(|_| family == Family::OpenMpi) {
            Some(variable) => format!("&{}", variable.to_string_lossy()),
            None => value.to_string(),
        };
        let wrong = format!("void wrong{at}(void) __attribute__((error(\"{name} is not {value}\")));");
        writeln!(source, "{wrong} if ((intptr_t)({name}) != (intptr_t)({value})) wrong{at}();").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("check.c"), source + "}\n").unwrap();
    let mut compiler = Command::new("cc");
    compiler.current_dir(&folder).args(["-O1", "-c", "check.c", "-I"]).arg(header.parent().unwrap());
    let output = compiler.output().unwrap();
    assert!(output.status.success(), "{header:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn constants_match_each_installed_mpi() {
    let Ok(prefixes) = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv/mpi").read_dir() else {
        return eprintln!("skipped: no MPI is installed; see scripts/install_mpi.sh");
    };
    let mut seen = Vec::new();
    for prefix in prefixes {
        let include = prefix.unwrap().path().join("include");
        for header in ["mpi.h", "mpi_abi.h"].map(|name| include.join(name)) {
            let Ok(text) = std::fs::read_to_string(&header) else { continue };
            let family = match () {
                () if text.contains("ompi_mpi_comm_world") => Family::OpenMpi,
                () if text.contains("MPICH_NUMVERSION") => Family::Mpich,
                () => Family::Standard,
            };
            check(&header, family);
            seen.push(family);
        }
    }
    assert!(
        [Family::OpenMpi, Family::Mpich, Family::Standard].iter().all(|family| seen.contains(family)),
        "{seen:?}"
    );
}
