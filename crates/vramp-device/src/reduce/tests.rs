//! Every operation and type against a plain model: the host's form, and the kernels' source run on the host.

use std::cmp::Ordering;
use std::process::Command;

use half::{bf16, f16};

use super::Op::*;
use super::Type::*;
use super::*;
use crate::Addr;

/// The bytes of a type's first part, and its number of exponent bits if it is a float.
fn first_part(ty: Type) -> (usize, Option<u32>) {
    match ty {
        F16 => (2, Some(5)),
        Bf16 => (2, Some(8)),
        F32 | ComplexF32 | FloatInt | FloatFloat => (4, Some(8)),
        F64 | ComplexF64 | DoubleInt | DoubleDouble => (8, Some(11)),
        ShortInt => (2, None),
        IntInt => (4, None),
        LongInt => (8, None),
        _ => (ty.bytes() as usize, None),
    }
}

/// Noise, in which half the parts are zeros, infinities, NaNs, subnormals, ones or extremes.
fn noise(ty: Type, bytes: usize, rng: &mut fastrand::Rng) -> Vec<u8> {
    let (width, exponent) = first_part(ty);
    let top = 1u64 << (8 * width - 1);
    let least_normal = top >> exponent.unwrap_or(1);
    let (infinity, one) = (top - least_normal, top / 2 - least_normal);
    let special = [0, 1, 2, least_normal, infinity - 1, infinity, infinity + 1, top - 1, one, one + 1];
    let mut part = || match rng.u8(..4) {
        0 => rng.u64(..),
        1 => one + rng.u64(..least_normal),
        _ => special[rng.usize(..special.len())] | rng.u64(..) & top,
    };
    (0..bytes / width).flat_map(|_| part().to_le_bytes().into_iter().take(width)).collect()
}

fn unsigned(bytes: &[u8]) -> i128 {
    bytes.iter().rev().fold(0, |all, &byte| all << 8 | i128::from(byte))
}

fn signed(bytes: &[u8]) -> i128 {
    unsigned(bytes) << (128 - 8 * bytes.len()) >> (128 - 8 * bytes.len())
}

fn float(ty: Type, bytes: &[u8]) -> f64 {
    match (ty, bytes.len()) {
        (F16, _) => f16::from_bits(unsigned(bytes) as u16).into(),
        (Bf16, _) => bf16::from_bits(unsigned(bytes) as u16).into(),
        (_, 4) => f32::from_bits(unsigned(bytes) as u32).into(),
        _ => f64::from_bits(unsigned(bytes) as u64),
    }
}

fn rounded(ty: Type, x: f64) -> Vec<u8> {
    match (ty, x.is_nan()) {
        (F16, true) => vec![0, 0x7e],
        (Bf16, true) => vec![0xc0, 0x7f],
        (F32 | ComplexF32, true) => vec![0, 0, 0xc0, 0x7f],
        (_, true) => vec![0, 0, 0, 0, 0, 0, 0xf8, 0x7f],
        (F16, _) => f16::from_f32(x as f32).to_le_bytes().into(),
        (Bf16, _) => bf16::from_f32(x as f32).to_le_bytes().into(),
        (F32 | ComplexF32, _) => (x as f32).to_le_bytes().into(),
        _ => x.to_le_bytes().into(),
    }
}

fn model(op: Op, ty: Type, a: &[u8], b: &[u8]) -> Vec<u8> {
    let ((width, exponent), half) = (first_part(ty), a.len() / 2);
    if matches!(op, MinLoc | MaxLoc) {
        let better = |order: Ordering| if op == MinLoc { order } else { order.reverse() };
        let [x, y] = [a, b].map(|pair| &pair[..width]);
        let by_value = match exponent.map(|_| (float(ty, x), float(ty, y))) {
            Some((x, y)) => x.partial_cmp(&y).map_or(y.is_nan().cmp(&x.is_nan()), better),
            None => better(signed(x).cmp(&signed(y))),
        };
        let index = |pair: &[u8]| match (ty, signed(&pair[half..])) {
            (FloatFloat | DoubleDouble, ..0) => -unsigned(&pair[half..]),
            (FloatFloat | DoubleDouble, bits) => bits,
            _ => signed(&pair[half..][..4]),
        };
        let order = by_value.then(index(a).cmp(&index(b))).then(unsigned(x).cmp(&unsigned(y)));
        return if order.is_le() { a } else { b }.into();
    }
    if matches!(ty, ComplexF32 | ComplexF64) {
        let [a, b, c, d] = [&a[..half], &a[half..], &b[..half], &b[half..]].map(|part| float(ty, part));
        let times = |x: f64, y: f64| float(ty, &rounded(ty, x * y));
        let parts =
            if op == Sum { [a + c, b + d] } else { [times(a, c) - times(b, d), times(a, d) + times(b, c)] };
        return parts.map(|part| rounded(ty, part)).concat();
    }
    if exponent.is_some() {
        let (x, y) = (float(ty, a), float(ty, b));
        let result = match op {
            _ if x.is_nan() || y.is_nan() => f64::NAN,
            Sum => x + y,
            Product => x * y,
            Min => std::cmp::min_by(x, y, f64::total_cmp),
            _ => std::cmp::max_by(x, y, f64::total_cmp),
        };
        return rounded(ty, result);
    }
    let [x, y] = [a, b].map(if matches!(ty, I8 | I16 | I32 | I64) { signed } else { unsigned });
    let result = match op {
        Sum => x + y,
        Product => x.wrapping_mul(y),
        Min => x.min(y),
        Max => x.max(y),
        LogicalAnd => (x != 0 && y != 0).into(),
        LogicalOr => (x != 0 || y != 0).into(),
        LogicalXor => ((x != 0) != (y != 0)).into(),
        BitAnd => x & y,
        BitOr => x | y,
        _ => x ^ y,
    };
    result.to_le_bytes()[..width].into()
}

/// Has `reduce` put the result in each of the operands `targets`, at many lengths and alignments.
fn check(targets: &[usize], reduce: impl Fn(Op, Type, [Addr; 3], u64)) {
    const ROOM: usize = 9216;
    let pairs = Type::ALL.iter().flat_map(|&ty| Op::ALL.iter().map(move |&op| (op, ty)));
    let pairs: Vec<_> = pairs.filter(|&(op, ty)| supports(op, ty)).collect();
    assert_eq!(pairs.len(), 120);
    for (seed, (op, ty)) in pairs.into_iter().enumerate() {
        let (rng, size) = (&mut fastrand::Rng::with_seed(seed as u64), ty.bytes() as usize);
        let inputs = [noise(ty, ROOM, rng), noise(ty, ROOM, rng)];
        let elements = inputs[0].chunks(size).zip(inputs[1].chunks(size));
        let expected: Vec<u8> = elements.flat_map(|(a, b)| model(op, ty, a, b)).collect();
        for (round, bytes) in
            [ROOM, ROOM, 8192, 8192 + size, size, 3 * size, 17 * size].into_iter().enumerate()
        {
            let mut memory = vec![0xa5u8; 3 * (ROOM + 64)];
            let first = memory.as_ptr().align_offset(16) + 16;
            let starts =
                [0, 1, 2].map(|n| first + n * (ROOM + 48) + if round == 0 { 0 } else { rng.usize(..16) });
            (0..2).for_each(|n| memory[starts[n]..][..bytes].copy_from_slice(&inputs[n][..bytes]));
            let (out, mut wanted) = (starts[targets[round % targets.len()]], memory.clone());
            wanted[out..][..bytes].copy_from_slice(&expected[..bytes]);
            let base = memory.as_mut_ptr() as Addr;
            reduce(op, ty, [starts[0], starts[1], out].map(|at| base + at as Addr), bytes as u64);
            let wrong = memory.iter().zip(&wanted).position(|(got, wanted)| got != wanted);
            assert_eq!(wrong, None, "{op:?} of {ty:?}, seed {seed}, {bytes} bytes at {starts:?} into {out}");
        }
    }
}

#[test]
fn the_host_agrees_with_the_model() {
    // SAFETY: the operands hold that many bytes.
    check(&[2, 0, 1], |op, ty, operands, bytes| unsafe { on_host(op, ty, operands, bytes / ty.bytes()) });
}

#[test]
fn the_kernels_source_agrees_with_the_model() {
    let folder = tempfile::tempdir().unwrap();
    let built = folder.path().join("kernels.so");
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    compiler.args(["-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-o"]).arg(&built);
    let status = compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/reduce_on_host.cpp")).status();
    assert!(status.expect("this test needs a C++ compiler that knows _Float16").success());
    // SAFETY: the library's functions have this signature, and the operands have whole cells around them.
    unsafe {
        let library = libloading::Library::new(built).unwrap();
        check(&[2], |op, ty, [a, b, out], bytes| {
            assert!(kernel(ty).ptx.contains(&format!(".entry {}(", kernel(ty).name)));
            let name = format!("grid_{}", kernel(ty).name);
            let grid = library.get::<extern "C" fn(u64, u64, Addr, Addr, Addr, u64)>(name.as_bytes());
            grid.unwrap()(op as u64, ty as u64, a, b, out, bytes);
        });
    }
}
