//! `vramp demo`, `vramp replay` and `vramp doctor`, as a user runs them.

#[allow(dead_code, reason = "these tests need only the stand-in driver and the compiler")]
#[path = "../common/mod.rs"]
mod common;
mod demo;
mod doctor;
mod forecast;
mod machine;
mod plan;
mod pool;
mod replay;
mod report;
mod selftest;
