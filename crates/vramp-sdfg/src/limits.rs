//! The bounds past which a file is refused. They keep time, memory and stack finite whatever it holds.

/// The most bytes that a file may hold once unpacked.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// The deepest that JSON may nest. A nested graph takes 6 levels, a branch 4 and a loop 2.
pub const MAX_JSON_NESTING: usize = 400;

/// The most JSON objects in a file.
pub(crate) const MAX_OBJECTS: usize = 20_000_000;

/// The deepest that the maps of one state may nest, and the state cycles of one region.
pub(crate) const MAX_NESTING: usize = 64;

/// The longest name of a graph, block, node or array.
pub(crate) const MAX_NAME_BYTES: usize = 1024;

/// The longest expression.
pub const MAX_EXPRESSION_BYTES: usize = 16 << 10;

/// The deepest that an expression may nest.
pub(crate) const MAX_EXPRESSION_NESTING: usize = 64;

/// The most bytes that a program's arrays may add up to, so that sums of them fit in 64 bits.
pub(crate) const MAX_BYTES: u64 = 1 << 60;

/// The deepest that working out one size may go, through expressions and the symbols that they name.
pub(crate) const MAX_EVALUATION_DEPTH: usize = 256;

/// The most uses of arrays. One through a view counts for each array that the view may show.
pub(crate) const MAX_USES: usize = 10_000_000;

/// The most bytes of expressions that are worked out, beyond the size of the file.
pub(crate) const MAX_EVALUATED_BYTES: usize = 16 << 20;

/// The most dimensions of an array or a map.
pub(crate) const MAX_DIMENSIONS: usize = 64;

/// The most steps of the proof that one array carries no value. Past them, it is not pooled.
pub(crate) const MAX_PROOF_STEPS: usize = 20_000_000;

/// The same for all arrays of a file together.
pub(crate) const MAX_PROOF_STEPS_IN_ALL: usize = 500_000_000;
