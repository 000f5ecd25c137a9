//! Reading and counting whole files.

mod bad_input;
mod build;
mod liveness;
mod saved;
mod sizes;
