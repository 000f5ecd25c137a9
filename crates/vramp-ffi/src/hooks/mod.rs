//! The hooks, by family.

mod alloc;
pub mod capture;
pub mod context;
mod copy;
mod foreign;
pub mod graph;
mod launch;
mod lifetime;
mod memset;
mod outside;
pub mod peers;
mod physical;
pub mod pools;
mod query;
mod rare;
mod regions;
mod room;
mod stream;
mod sync;
mod tensor_map;
mod unpaged;

pub const ALL: &[&[crate::hook::Hook]] = &[
    alloc::HOOKS,
    capture::HOOKS,
    copy::HOOKS,
    foreign::HOOKS,
    graph::HOOKS,
    graph::building::HOOKS,
    crate::ipc::HOOKS,
    launch::HOOKS,
    lifetime::HOOKS,
    memset::HOOKS,
    outside::HOOKS,
    peers::HOOKS,
    physical::HOOKS,
    pools::HOOKS,
    query::HOOKS,
    room::HOOKS,
    rare::HOOKS,
    regions::HOOKS,
    stream::HOOKS,
    sync::HOOKS,
    tensor_map::HOOKS,
    crate::tables::host::HOOKS,
    unpaged::HOOKS,
];
