//! Element-wise reductions of buffers.

use crate::{Buffer, Error, Result, c, check};

/// Declares an enum whose variants stand for those of the same names behind the C interface.
macro_rules! mirrored {
    ($(#[$about:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[allow(missing_docs)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            const fn raw(self) -> c::$name {
                match self { $($name::$variant => c::$name::$variant,)* }
            }
        }
    };
}

mirrored! {
    /// How two elements become one. Each is defined for the same types as in MPI.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    #[non_exhaustive]
    pub enum Op {
        Sum, Product, Min, Max, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MinLoc, MaxLoc,
    }
}

mirrored! {
    /// What an element is. Those from `FloatInt` on are a value and then an index, laid out as a C struct.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    #[non_exhaustive]
    pub enum Type {
        I8, U8, I16, U16, I32, U32, I64, U64, F16, Bf16, F32, F64,
        /// Two `f32`.
        ComplexF32,
        /// Two `f64`.
        ComplexF64,
        /// One byte.
        Bool,
        Byte, FloatInt, DoubleInt, LongInt, ShortInt, IntInt, FloatFloat, DoubleDouble,
    }
}

impl Type {
    /// The distance from one element to the next, padding included.
    pub const fn bytes(self) -> u64 {
        self.raw().bytes()
    }
}

impl Buffer {
    /// Sets `self[i] = self[i] op other[i]` in stream order. The buffers must have one size and one
    /// stream. They need no pins, and may be larger than the budget.
    ///
    /// ```
    /// # vramp::configure("backend", "cpu")?;
    /// use vramp::{Op, Type};
    ///
    /// let stream = vramp::Device::new(0)?.default_stream();
    /// let (mut total, mut part, mut bytes) = (stream.alloc(3)?, stream.alloc(3)?, [0; 3]);
    /// total.upload(0, &[1, 2, 255])?;
    /// part.upload(0, &[10, 20, 30])?;
    /// total.reduce(Op::Sum, Type::U8, &part)?;
    /// total.download(0, &mut bytes)?;
    /// assert_eq!(bytes, [11, 22, 29]);
    ///
    /// let mut least = stream.alloc(3)?;
    /// least.reduce_from(Op::Min, Type::U8, &total, &part)?;
    /// least.download(0, &mut bytes)?;
    /// assert_eq!(bytes, [10, 20, 29]);
    /// assert!(total.reduce(Op::MinLoc, Type::U8, &part).is_err());
    /// assert!(total.reduce(Op::Sum, Type::U16, &part).is_err());
    /// # Ok::<(), vramp::Error>(())
    /// ```
    pub fn reduce(&mut self, op: Op, ty: Type, other: &Buffer) -> Result<()> {
        reduce(op, ty, [self, other, self])
    }

    /// Sets `self[i] = a[i] op b[i]`. The rest is as for [`reduce`](Self::reduce).
    pub fn reduce_from(&mut self, op: Op, ty: Type, a: &Buffer, b: &Buffer) -> Result<()> {
        reduce(op, ty, [a, b, self])
    }
}

fn reduce(op: Op, ty: Type, [a, b, out]: [&Buffer; 3]) -> Result<()> {
    let (bytes, stream) = (out.size(), out.stream());
    if a.size() != bytes || b.size() != bytes || !bytes.is_multiple_of(ty.bytes()) {
        return Err(Error::invalid(format!(
            "cannot reduce {} and {} bytes into {bytes}; give them one size, a multiple of {}",
            a.size(),
            b.size(),
            ty.bytes()
        )));
    }
    // A buffer is freed in the order of its own stream, which would not wait for another's work.
    if !(a.stream().is(stream) && b.stream().is(stream)) {
        return Err(Error::invalid("the buffers are of different streams; allocate them on one".to_owned()));
    }
    let (device, count) = (stream.device().number, bytes / ty.bytes());
    // SAFETY: each buffer holds that many elements, and outlives the work on its stream, which is valid.
    check(unsafe {
        c::vramp_reduce(
            device,
            op.raw() as _,
            ty.raw() as _,
            a.as_ptr(),
            b.as_ptr(),
            out.as_ptr(),
            count,
            stream.as_raw(),
        )
    })
}
