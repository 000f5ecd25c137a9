//! Links the stand-in as the driver is linked: under its soname, and bound to its own symbols so
//! that a preloaded library never changes what `cuGetProcAddress` returns.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete");
}
