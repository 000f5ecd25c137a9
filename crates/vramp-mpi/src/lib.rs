//! MPI calls on device memory, over the MPI library that the program already has.
//!
//! Each call that takes a buffer is exported as `MPI_X` and `PMPI_X`, and goes straight on to the
//! library unless device memory is involved. One build serves every known ABI, since all arguments
//! travel as machine words.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.

#[macro_use]
pub mod export;

pub mod abi;
mod attached;
mod awareness;
mod collectives;
pub mod datatype;
mod error;
mod files;
pub mod large;
pub mod memory;
mod messages;
mod packing;
pub mod reductions;
mod refusals;
pub mod requests;
pub mod shadow;
mod status;

pub use abi::{Mpi, mpi};
pub use error::{Error, Result};
pub use export::Call;

/// An argument of an MPI call. Of an `int`, and of MPICH's handles, only the low half is defined.
pub type Word = usize;
