//! Which of vramp's reductions and types MPI's predefined handles mean.

use std::ffi::CStr;

use vramp_device::reduce::{Op, Type};

use crate::{Error, Mpi, Result, Word};

/// The largest `MPI_MAX_OBJECT_NAME` is half of this.
const NAME_BYTES: usize = 256;

/// The types that a name may mean. Its extent picks one, since that of a Fortran type varies.
///
/// The padded pairs are left out: a kernel moves whole elements, and a program may keep data in the padding.
fn candidates(name: &str) -> &'static [Type] {
    use Type::*;
    let Some(name) = name.strip_prefix("MPI_").or(name.strip_prefix("MPIX_")) else { return &[] };
    match name {
        "SIGNED_CHAR" | "SHORT" | "INT" | "LONG" | "LONG_LONG" | "LONG_LONG_INT" | "INT8_T" | "INT16_T"
        | "INT32_T" | "INT64_T" | "AINT" | "OFFSET" | "COUNT" | "INTEGER" | "INTEGER1" | "INTEGER2"
        | "INTEGER4" | "INTEGER8" => &[I8, I16, I32, I64],
        "UNSIGNED_CHAR" | "UNSIGNED_SHORT" | "UNSIGNED" | "UNSIGNED_LONG" | "UNSIGNED_LONG_LONG"
        | "UINT8_T" | "UINT16_T" | "UINT32_T" | "UINT64_T" => &[U8, U16, U32, U64],
        "FLOAT" | "DOUBLE" | "REAL" | "REAL4" | "REAL8" | "DOUBLE_PRECISION" => &[F32, F64],
        "C_FLOAT16" | "SHORT_FLOAT" | "REAL2" => &[F16],
        "BFLOAT16" => &[Bf16],
        "C_COMPLEX" | "C_FLOAT_COMPLEX" | "C_DOUBLE_COMPLEX" | "CXX_FLOAT_COMPLEX" | "CXX_DOUBLE_COMPLEX"
        | "COMPLEX" | "COMPLEX8" | "COMPLEX16" | "DOUBLE_COMPLEX" => &[ComplexF32, ComplexF64],
        "C_BOOL" | "CXX_BOOL" => &[Bool],
        "BYTE" => &[Byte],
        "FLOAT_INT" => &[FloatInt],
        "2INT" | "2INTEGER" => &[IntInt],
        "2REAL" | "2DOUBLE_PRECISION" => &[FloatFloat, DoubleDouble],
        _ => &[],
    }
}

impl Mpi {
    /// The reduction that a predefined operation is.
    pub fn op(&self, op: Word) -> Option<Op> {
        let known = [
            (self.sum, Op::Sum),
            (self.prod, Op::Product),
            (self.min, Op::Min),
            (self.max, Op::Max),
            (self.land, Op::LogicalAnd),
            (self.lor, Op::LogicalOr),
            (self.lxor, Op::LogicalXor),
            (self.band, Op::BitAnd),
            (self.bor, Op::BitOr),
            (self.bxor, Op::BitXor),
            (self.minloc, Op::MinLoc),
            (self.maxloc, Op::MaxLoc),
        ];
        known.into_iter().find(|&(handle, _)| handle == self.narrow(op)).map(|(_, op)| op)
    }

    /// The type that a predefined datatype is, if vramp can reduce it.
    pub fn element(&self, datatype: Word) -> Option<Type> {
        // The call that the program made is the one to complain of these.
        (![0, self.datatype_null].contains(&self.narrow(datatype))).then_some(())?;
        let (mut name, mut length, mut lower, mut extent) = ([0u8; NAME_BYTES], 0i32, 0isize, 0isize);
        // SAFETY: the library checks the handle, and the queries only write their results.
        unsafe {
            native!(PMPI_Type_get_name(datatype, name.as_mut_ptr(), &raw mut length)).ok()?;
            native!(PMPI_Type_get_extent(datatype, &raw mut lower, &raw mut extent)).ok()?;
        }
        let name = CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?;
        let found = candidates(name).iter().find(|found| found.bytes() == extent as u64)?;
        // A program may give a type of its own any name.
        (self.combiner(datatype).ok()? == self.combiner_named).then_some(*found)
    }

    /// The bytes of data in one item, unless the library would refuse the handle or there are too many.
    pub fn data_bytes(&self, datatype: Word) -> Option<u64> {
        (![0, self.datatype_null].contains(&self.narrow(datatype))).then_some(())?;
        let mut bytes = 0i32;
        // SAFETY: the library checks the handle, and the query only writes its result.
        unsafe { native!(PMPI_Type_size(datatype, &raw mut bytes)) }.ok()?;
        bytes.try_into().ok()
    }

    /// Which call made a datatype.
    pub fn combiner(&self, datatype: Word) -> Result<i32> {
        let (mut lengths, mut combiner) = ([0i64; 4], 0i32);
        let [a, b, c, d] = lengths.each_mut().map(std::ptr::from_mut);
        // SAFETY: the library checks the handle, and the queries only write their results. Where there is
        // a `_c` form, the other one fails on types with large counts.
        unsafe {
            match native!(PMPI_Type_get_envelope_c(datatype, a, b, c, d, &raw mut combiner)) {
                Err(Error::Unsupported(_)) => {
                    native!(PMPI_Type_get_envelope(datatype, a, b, c, &raw mut combiner))
                }
                outcome => outcome,
            }?;
        }
        Ok(combiner)
    }
}
