//! The reductions on the host, in loops that the compiler vectorises.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use half::{bf16, f16};

use super::{Op, Type, supports};
use crate::Addr;

/// Three operands that are valid for `count` elements of the type that they are used with.
#[derive(Clone, Copy)]
struct Operands {
    at: [Addr; 3],
    count: usize,
}

impl Operands {
    /// Whole batches are read before any is written, so that they vectorise also when `out` is an input.
    #[inline(always)]
    fn apply<T: Copy>(self, combine: impl Fn(T, T) -> T) {
        const BATCH: usize = 16;
        let ([a, b, out], mut done) = (self.at.map(|at| at as *mut T), 0);
        // SAFETY: only `on_host` makes operands, whose caller vouches for them. Any bits are a `T`.
        unsafe {
            while done + BATCH <= self.count {
                let mut left = a.add(done).cast::<[T; BATCH]>().read_unaligned();
                let right = b.add(done).cast::<[T; BATCH]>().read_unaligned();
                for lane in 0..BATCH {
                    left[lane] = combine(left[lane], right[lane]);
                }
                out.add(done).cast::<[T; BATCH]>().write_unaligned(left);
                done += BATCH;
            }
            for at in done..self.count {
                out.add(at).write_unaligned(combine(a.add(at).read_unaligned(), b.add(at).read_unaligned()));
            }
        }
    }
}

fn integers<T>(op: Op, on: Operands, add: impl Fn(T, T) -> T, multiply: impl Fn(T, T) -> T)
where
    T: Copy + Ord + From<bool> + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>,
{
    let is_true = |x: T| x != T::from(false);
    match op {
        Op::Sum => on.apply(add),
        Op::Product => on.apply(multiply),
        Op::Min => on.apply(T::min),
        Op::Max => on.apply(T::max),
        Op::LogicalAnd => on.apply(|a, b| T::from(is_true(a) & is_true(b))),
        Op::LogicalOr => on.apply(|a, b| T::from(is_true(a) | is_true(b))),
        Op::LogicalXor => on.apply(|a, b| T::from(is_true(a) ^ is_true(b))),
        Op::BitAnd => on.apply(T::bitand),
        Op::BitOr => on.apply(T::bitor),
        _ => on.apply(T::bitxor),
    }
}

trait Real: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// Itself, or the one NaN that results may be.
    fn tidy(self) -> Self;
    fn extreme(self, other: Self, is_min: bool) -> Self;
}

macro_rules! real {
    ($type:ty, $nan:literal) => {
        impl Real for $type {
            #[inline(always)]
            fn tidy(self) -> Self {
                <$type>::from_bits(if self.is_nan() { $nan } else { self.to_bits() })
            }

            #[inline(always)]
            fn extreme(self, other: Self, is_min: bool) -> Self {
                // Each is the other operand when the two are equal, so the signs of zeros combine.
                let pick = |a: Self, b: Self| {
                    (if (is_min && a < b) || (!is_min && a > b) { a } else { b }).to_bits()
                };
                let (one, two) = (pick(self, other), pick(other, self));
                let bits = if is_min { one | two } else { one & two };
                <$type>::from_bits(if self.is_nan() | other.is_nan() { $nan } else { bits })
            }
        }
    };
}
real!(f32, 0x7fc0_0000);
real!(f64, 0x7ff8_0000_0000_0000);

fn reals<T: Copy, R: Real>(op: Op, on: Operands, widen: impl Fn(T) -> R, narrow: impl Fn(R) -> T) {
    match op {
        Op::Sum => on.apply(|a, b| narrow((widen(a) + widen(b)).tidy())),
        Op::Product => on.apply(|a, b| narrow((widen(a) * widen(b)).tidy())),
        Op::Min => on.apply(|a, b| narrow(widen(a).extreme(widen(b), true))),
        _ => on.apply(|a, b| narrow(widen(a).extreme(widen(b), false))),
    }
}

fn complex<R: Real>(op: Op, on: Operands) {
    match op {
        Op::Sum => on.apply(|[a, b]: [R; 2], [c, d]| [(a + c).tidy(), (b + d).tidy()]),
        _ => on.apply(|[a, b]: [R; 2], [c, d]| [(a * c - b * d).tidy(), (a * d + b * c).tidy()]),
    }
}

/// Pairs are two words. `value` reads the first, and gives its bits too; `index` ranks the second.
fn pairs<W: Copy, V: PartialOrd + Copy>(
    op: Op,
    on: Operands,
    value: impl Fn(W) -> (V, u64),
    index: impl Fn(W) -> i64,
) {
    let is_nan = |value: V| value.partial_cmp(&value).is_none();
    let beats = |x: V, y: V| (if op == Op::MinLoc { x < y } else { x > y }) || (is_nan(x) && !is_nan(y));
    on.apply(|a: [W; 2], b: [W; 2]| {
        let ((x, x_bits), (y, y_bits)) = (value(a[0]), value(b[0]));
        let takes_b = beats(y, x) || (!beats(x, y) && (index(b[1]), y_bits) < (index(a[1]), x_bits));
        if takes_b { b } else { a }
    });
}

/// Where the bits of a float, extended by their sign, come in the order of floats.
fn rank(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

#[inline(never)]
fn run(op: Op, ty: Type, on: Operands) {
    macro_rules! integers {
        ($type:ty) => {
            integers(op, on, <$type>::wrapping_add, <$type>::wrapping_mul)
        };
    }
    let float = |word: u32| (f32::from_bits(word), u64::from(word));
    let double = |word: u64| (f64::from_bits(word), word);
    let (int, padded_int) = (|word: u32| i64::from(word as i32), |word: u64| i64::from(word as i32));
    match ty {
        Type::I8 => integers!(i8),
        Type::U8 | Type::Bool | Type::Byte => integers!(u8),
        Type::I16 => integers!(i16),
        Type::U16 => integers!(u16),
        Type::I32 => integers!(i32),
        Type::U32 => integers!(u32),
        Type::I64 => integers!(i64),
        Type::U64 => integers!(u64),
        Type::F16 => reals(op, on, f16::to_f32, f16::from_f32),
        Type::Bf16 => reals(op, on, bf16::to_f32, bf16::from_f32),
        Type::F32 => reals(op, on, |x: f32| x, |x| x),
        Type::F64 => reals(op, on, |x: f64| x, |x| x),
        Type::ComplexF32 => complex::<f32>(op, on),
        Type::ComplexF64 => complex::<f64>(op, on),
        Type::FloatInt => pairs(op, on, float, int),
        Type::DoubleInt => pairs(op, on, double, padded_int),
        Type::LongInt => pairs(op, on, |word: u64| (word as i64, 0), padded_int),
        Type::ShortInt => pairs(op, on, |word: u32| (word as i16, 0), int),
        Type::IntInt => pairs(op, on, |word: u32| (word as i32, 0), int),
        Type::FloatFloat => pairs(op, on, float, |word| rank(int(word))),
        Type::DoubleDouble => pairs(op, on, double, |word| rank(word as i64)),
    }
}

/// Sets this thread's floating-point mode, or the default one, and returns the mode that it had. A
/// program that was linked with `-ffast-math` flushes subnormals to zero.
fn swap_float_mode(mode: Option<u64>) -> u64 {
    let mut old = 0u64;
    // SAFETY: the mode is the default, which Rust assumes, or else the one that the caller came with.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &mode.unwrap_or(0x1f80));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) mode.unwrap_or(0));
    }
    old
}

/// Sets `out[i] = a[i] op b[i]` on the calling thread. The pair must be one that [`supports`] allows.
///
/// # Safety
/// The host must be able to use `count` elements at each address, at any alignment. `out` is `a`, is
/// `b`, or overlaps neither.
pub unsafe fn on_host(op: Op, ty: Type, [a, b, out]: [Addr; 3], count: u64) {
    assert!(supports(op, ty), "{} is not defined for {}", op.name(), ty.name());
    let mode = swap_float_mode(None);
    run(op, ty, Operands { at: [a, b, out], count: count as usize });
    swap_float_mode(Some(mode));
}
