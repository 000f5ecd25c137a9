//! The reductions as kernels: one for each family of types, which is compiled at its first use.

use super::{Op, Type, on_host};
use crate::{Addr, BLOCK_THREADS, Device, Kernel, Result, Stream};

/// What a block does, as in `kernels/reduce.cu`.
const TILE_BYTES: u64 = BLOCK_THREADS as u64 * 32;
/// The longest operand of one launch. HIP counts a grid's threads in 32 bits.
pub const MOST_BYTES: u64 = 1 << 36;

static SOURCE: &str = include_str!("../../kernels/reduce.cu");

macro_rules! kernels {
    ($($module:literal for $($type:ident)+,)*) => {
        /// Their arguments: the numbers of the operation and the type, `a`, `b`, `out`, and the bytes of each.
        pub static KERNELS: &[Kernel] = &[$(Kernel {
            name: concat!("vramp_reduce_", $module),
            source: &[concat!("#define MODULE ", $module, "\n"), SOURCE],
            ptx: include_str!(concat!("../../kernels/reduce/", $module, ".ptx")),
            cpu: run,
        },)*];

        /// The kernel for a type.
        pub fn kernel(ty: Type) -> &'static Kernel {
            let families: &[&[Type]] = &[$(&[$(Type::$type),+],)*];
            &KERNELS[families.iter().position(|family| family.contains(&ty)).expect("each type has one")]
        }
    };
}

kernels! {
    "int8" for I8 U8 Bool Byte,
    "int16" for I16 U16,
    "int32" for I32 U32,
    "int64" for I64 U64,
    "float16" for F16,
    "bfloat16" for Bf16,
    "float32" for F32,
    "float64" for F64,
    "complex64" for ComplexF32,
    "complex128" for ComplexF64,
    "float_int" for FloatInt,
    "double_int" for DoubleInt,
    "long_int" for LongInt,
    "short_int" for ShortInt,
    "int_int" for IntInt,
    "float_float" for FloatFloat,
    "double_double" for DoubleDouble,
}

unsafe fn run(args: &[u64]) {
    let &[op, ty, a, b, out, bytes] = args else { panic!("a reduction takes six arguments") };
    let (op, ty) = (Op::ALL[op as usize], Type::ALL[ty as usize]);
    // SAFETY: the launcher keeps the operands mapped.
    unsafe { on_host(op, ty, [a, b, out], bytes / ty.bytes()) }
}

/// Queues a reduction of at least one element, and at most [`MOST_BYTES`].
///
/// # Safety
/// The stream must be valid, and the type must support the operation. The device's kernels must reach
/// the operands until it has run. `out` is `a`, is `b`, or overlaps neither.
pub unsafe fn launch(
    device: &dyn Device,
    (op, ty): (Op, Type),
    [a, b, out]: [Addr; 3],
    bytes: u64,
    stream: Stream,
) -> Result<()> {
    let args = [op as u64, ty as u64, a, b, out, bytes];
    // SAFETY: as the caller promises, and there is a block for each tile.
    unsafe { device.launch(kernel(ty), bytes.div_ceil(TILE_BYTES) as u32, &args, stream) }
}
