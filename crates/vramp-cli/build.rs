//! Builds the preload and libvramp, so that the command can carry them inside itself. Stable cargo cannot
//! depend on a `cdylib`, and neither `cargo install` nor a wheel's `bin` would place a second file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const LIBRARIES: [&str; 2] = ["libvramp_preload.so", "libvramp_capi.so"];
const PYTHON_HOOK: [&str; 2] = ["python/sitecustomize.py", "python/vramp_frameworks.py"];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo did not set OUT_DIR")?);
    // Clippy links nothing, and compiles a copy of this script that other builds do not share.
    let libraries = if cfg!(clippy) { vec![Vec::new(); LIBRARIES.len()] } else { build_libraries(&out)? };
    LIBRARIES.iter().zip(&libraries).try_for_each(|(name, library)| fs::write(out.join(name), library))?;

    let mut hasher = DefaultHasher::new();
    libraries.hash(&mut hasher);
    for file in PYTHON_HOOK {
        fs::read(file)?.hash(&mut hasher);
        watch(Path::new(file));
    }
    println!("cargo::rustc-env=VRAMP_PAYLOAD_HASH={:016x}", hasher.finish());
    Ok(())
}

/// The preload depends on the other, so one build gives both.
fn build_libraries(out: &Path) -> Result<Vec<Vec<u8>>> {
    let crates = env::current_dir()?.parent().context("vramp-cli is outside its workspace")?.to_owned();
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let folder = nested_target_folder(out);
    let status = Command::new(env::var_os("CARGO").context("cargo did not set CARGO")?)
        .current_dir(crates.join("vramp-ffi"))
        .args(["build", "--lib", "--package", "vramp-ffi", "--package", "vramp-capi", "--target", &target])
        .args((profile == "release").then_some("--release"))
        // The outer cargo holds the locks on its own folders until this script ends.
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .context("cannot start cargo")?;
    ensure!(status.success(), "vramp-ffi did not build; its errors are above");

    let libraries = LIBRARIES.map(|name| folder.join(&target).join(&profile).join(name));
    watch_sources(&libraries[0].with_extension("d"))?;
    watch_manifests(&crates)?;
    let read =
        |library: &PathBuf| fs::read(library).with_context(|| format!("cannot read {}", library.display()));
    libraries.iter().map(read).collect()
}

/// `OUT_DIR` changes with features and flags. One folder for the whole profile lets `build`, `test`
/// and `check` share the nested build.
fn nested_target_folder(out: &Path) -> PathBuf {
    let scripts = out.ancestors().take(4).find(|folder| folder.ends_with("build"));
    scripts.and_then(Path::parent).unwrap_or(out).join("preload")
}

/// Watches the files in cargo's Makefile rule for the library: its sources and those of its local
/// dependencies.
fn watch_sources(rule: &Path) -> Result<()> {
    let rule = fs::read_to_string(rule).with_context(|| format!("cannot read {}", rule.display()))?;
    for source in rule.trim_end().replace("\\ ", "\0").split(' ').skip(1) {
        watch(Path::new(&source.replace('\0', " ")));
    }
    Ok(())
}

fn watch_manifests(crates: &Path) -> Result<()> {
    let mut manifests = vec![crates.with_file_name("Cargo.toml"), crates.with_file_name("Cargo.lock")];
    for member in fs::read_dir(crates)? {
        manifests.push(member?.path().join("Cargo.toml"));
    }
    // Watching a missing file would rerun this script in every build.
    manifests.iter().filter(|manifest| manifest.exists()).for_each(|manifest| watch(manifest));
    Ok(())
}

fn watch(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}
