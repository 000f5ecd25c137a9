//! The hooks, by family.

mod alloc;
pub mod capture;
pub mod context;
mod copy;
pub mod graph;
mod launch;
mod memset;
mod outside;
pub mod pools;
mod query;
mod stream;
mod sync;

pub const ALL: &[&[crate::hook::Hook]] = &[
    alloc::HOOKS,
    capture::HOOKS,
    context::HOOKS,
    copy::HOOKS,
    graph::HOOKS,
    graph::building::HOOKS,
    launch::HOOKS,
    memset::HOOKS,
    outside::HOOKS,
    pools::HOOKS,
    query::HOOKS,
    stream::HOOKS,
    sync::HOOKS,
];
