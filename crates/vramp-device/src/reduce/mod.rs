//! Element-wise reductions, `out[i] = a[i] op b[i]`: the operations, the types, and which go together.
//!
//! The host and every GPU give the same bits, whichever operand comes first:
//! - Integers wrap. Logical operations take any bits but zero as true, and give 0 or 1.
//! - Floats round to nearest after each step, and keep subnormals. -0 is less than +0. A NaN spreads,
//!   also through `Min` and `Max`, and comes out as the positive quiet NaN with no payload.
//! - `MinLoc` and `MaxLoc` copy the winning pair whole, with its padding. A NaN beats every number. Of
//!   equal values, which the two zeros are and any two NaNs, the one with the lower index wins.

mod host;
mod kernels;
#[cfg(test)]
mod tests;

pub use host::on_host;
pub use kernels::{KERNELS, MOST_BYTES, kernel, launch};

/// Declares an enum with its list and its names. A variant's number is its place, for good: C has it too.
macro_rules! listed {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident $text:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            /// All of them, in the order of their numbers.
            pub const ALL: &[$name] = &[$($name::$variant,)*];

            /// What messages call it.
            pub const fn name(self) -> &'static str {
                match self { $($name::$variant => $text,)* }
            }
        }
    };
}

listed! {
    /// How two elements become one.
    Op {
        Sum "sum",
        Product "product",
        Min "min",
        Max "max",
        LogicalAnd "logical_and",
        LogicalOr "logical_or",
        LogicalXor "logical_xor",
        BitAnd "bit_and",
        BitOr "bit_or",
        BitXor "bit_xor",
        MinLoc "minloc",
        MaxLoc "maxloc",
    }
}

listed! {
    /// What an element is. A pair is a value and then an index, laid out as a C struct.
    Type {
        I8 "int8",
        U8 "uint8",
        I16 "int16",
        U16 "uint16",
        I32 "int32",
        U32 "uint32",
        I64 "int64",
        U64 "uint64",
        F16 "float16",
        Bf16 "bfloat16",
        F32 "float32",
        F64 "float64",
        /// Two `f32`.
        ComplexF32 "complex64",
        /// Two `f64`.
        ComplexF64 "complex128",
        /// One byte.
        Bool "bool",
        Byte "byte",
        FloatInt "float_int",
        DoubleInt "double_int",
        LongInt "long_int",
        ShortInt "short_int",
        IntInt "int_int",
        FloatFloat "float_float",
        DoubleDouble "double_double",
    }
}

impl Type {
    /// The distance from one element to the next, padding included.
    pub const fn bytes(self) -> u64 {
        use Type::*;
        match self {
            I8 | U8 | Bool | Byte => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | ComplexF32 | FloatInt | ShortInt | IntInt | FloatFloat => 8,
            ComplexF64 | DoubleInt | LongInt | DoubleDouble => 16,
        }
    }
}

/// Whether `op` is defined for `ty`, as in MPI.
pub const fn supports(op: Op, ty: Type) -> bool {
    use {Op::*, Type::*};
    match ty {
        I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64 => !matches!(op, MinLoc | MaxLoc),
        F16 | Bf16 | F32 | F64 => matches!(op, Sum | Product | Min | Max),
        ComplexF32 | ComplexF64 => matches!(op, Sum | Product),
        Bool => matches!(op, LogicalAnd | LogicalOr | LogicalXor),
        Byte => matches!(op, BitAnd | BitOr | BitXor),
        FloatInt | DoubleInt | LongInt | ShortInt | IntInt | FloatFloat | DoubleDouble => {
            matches!(op, MinLoc | MaxLoc)
        }
    }
}
