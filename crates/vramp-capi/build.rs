//! Gives the shared library its name, and keeps it loaded: its threads and exit handler outlive `dlclose`.

fn main() {
    // `rustc-cdylib-link-arg` would reach the preload too, and give it this library's name.
    println!("cargo::rustc-link-arg=-Wl,-soname,libvramp.so.0,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
