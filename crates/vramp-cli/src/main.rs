//! The `vramp` command.

fn main() {}
