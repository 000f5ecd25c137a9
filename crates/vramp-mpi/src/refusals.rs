//! The calls that do not take device memory. Each says so, where the library would crash.

use crate::datatype::{Datatype, View};
use crate::memory::device_of;
use crate::shadow::may_need;
use crate::{Error, Mpi, Result, Word};

const ONE_SIDED: &str = "use host or managed memory, or two-sided calls";
const SPLIT: &str = "use the blocking or the non-blocking form";

/// Whether a message has bytes on a device.
fn is_on_device(mpi: &Mpi, buffer: Word, count: i64, datatype: Word) -> Result<bool> {
    Ok(count > 0 && may_need(buffer) && {
        let layout = Datatype::of(mpi, datatype)?.times(count)?;
        layout.bytes() > 0 && View::of(buffer, &layout).device.is_some()
    })
}

/// Each row lists a call's messages as `(buffer, count, datatype)`, and then its plain addresses.
macro_rules! refusals {
    ($($advice:ident $name:ident $(| $large:ident)? ($($arg:ident $(: $kind:ident)?),*)
        [$(($buffer:ident, $count:ident, $datatype:ident)),*] [$($address:ident),*];)*) => {
        wrappers! { |mpi, call| $(
            fn $name $(| $large)? ($($arg $(: $kind)?),*)
                if ($(may_need($buffer) ||)* $(device_of($address).is_some() ||)* false) {
                match $(is_on_device(mpi, $buffer, call.count($count), $datatype)? ||)* $(device_of($address).is_some() ||)* false {
                    true => Err(Error::unsupported(format_args!("this call does not take device memory; {}", $advice))),
                    false => Err(Error::NotOurs),
                }
            }
        )* }
    };
}

refusals! {
    ONE_SIDED MPI_Put | MPI_Put_c
        (buffer, count: Count, datatype, rank, place, far_count: Count, far_type, window)
        [(buffer, count, datatype)] [];
    ONE_SIDED MPI_Rput | MPI_Rput_c
        (buffer, count: Count, datatype, rank, place, far_count: Count, far_type, window, request)
        [(buffer, count, datatype)] [];
    ONE_SIDED MPI_Get | MPI_Get_c
        (buffer, count: Count, datatype, rank, place, far_count: Count, far_type, window)
        [(buffer, count, datatype)] [];
    ONE_SIDED MPI_Rget | MPI_Rget_c
        (buffer, count: Count, datatype, rank, place, far_count: Count, far_type, window, request)
        [(buffer, count, datatype)] [];
    ONE_SIDED MPI_Accumulate | MPI_Accumulate_c
        (buffer, count: Count, datatype, rank, place, far_count: Count, far_type, op, window)
        [(buffer, count, datatype)] [];
    ONE_SIDED MPI_Raccumulate | MPI_Raccumulate_c
        (buffer, count: Count, datatype, rank, place, far_count: Count, far_type, op, window, request)
        [(buffer, count, datatype)] [];
    ONE_SIDED MPI_Get_accumulate | MPI_Get_accumulate_c
        (buffer, count: Count, datatype, result, result_count: Count, result_type,
         rank, place, far_count: Count, far_type, op, window)
        [(buffer, count, datatype), (result, result_count, result_type)] [];
    ONE_SIDED MPI_Rget_accumulate | MPI_Rget_accumulate_c
        (buffer, count: Count, datatype, result, result_count: Count, result_type,
         rank, place, far_count: Count, far_type, op, window, request)
        [(buffer, count, datatype), (result, result_count, result_type)] [];
    ONE_SIDED MPI_Fetch_and_op (buffer, result, datatype, rank, place, op, window) [] [buffer, result];
    ONE_SIDED MPI_Compare_and_swap (buffer, expected, result, datatype, rank, place, window)
        [] [buffer, expected, result];
    ONE_SIDED MPI_Win_create | MPI_Win_create_c (base, size, unit: Count, info, comm, window) [] [base];
    ONE_SIDED MPI_Win_attach (window, base, size) [] [base];
    SPLIT MPI_File_read_all_begin | MPI_File_read_all_begin_c (file, buffer, count: Count, datatype)
        [(buffer, count, datatype)] [];
    SPLIT MPI_File_read_at_all_begin | MPI_File_read_at_all_begin_c
        (file, offset, buffer, count: Count, datatype) [(buffer, count, datatype)] [];
    SPLIT MPI_File_read_ordered_begin | MPI_File_read_ordered_begin_c (file, buffer, count: Count, datatype)
        [(buffer, count, datatype)] [];
    SPLIT MPI_File_write_all_begin | MPI_File_write_all_begin_c (file, buffer, count: Count, datatype)
        [(buffer, count, datatype)] [];
    SPLIT MPI_File_write_at_all_begin | MPI_File_write_at_all_begin_c
        (file, offset, buffer, count: Count, datatype) [(buffer, count, datatype)] [];
    SPLIT MPI_File_write_ordered_begin | MPI_File_write_ordered_begin_c (file, buffer, count: Count, datatype)
        [(buffer, count, datatype)] [];
}
