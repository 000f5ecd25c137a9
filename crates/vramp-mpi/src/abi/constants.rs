//! The constants of `mpi.h` in each ABI.

use std::ffi::CStr;

use super::Family;
use crate::Word;

/// The address of one of Open MPI's variables, by name.
pub type Variable<'a> = &'a dyn Fn(&CStr) -> Option<Word>;

macro_rules! constants {
    (
        handles { $($handle:ident $handle_name:literal = $variable:literal, $mpich_handle:literal, $standard_handle:literal;)* }
        numbers { $($field:ident: $type:ty, $name:literal = $open:literal, $mpich:literal, $standard:literal;)* }
    ) => {
        /// The program's MPI library.
        #[derive(Debug)]
        pub struct Mpi {
            /// Its ABI.
            pub family: Family,
            $(#[doc = concat!("`", $handle_name, "`")] pub $handle: Word,)*
            $(#[doc = concat!("`", $name, "`")] pub $field: $type,)*
        }

        impl Mpi {
            /// Each constant as C writes it, with its value and the variable that it is in Open MPI.
            #[cfg(test)]
            pub(super) fn claims(&self) -> Vec<(&'static str, i64, Option<&'static CStr>)> {
                vec![$(($handle_name, self.$handle as i64, Some($variable)),)* $(($name, self.$field as i64, None),)*]
            }

            pub(super) fn new(family: Family, variable: Variable) -> Option<Mpi> {
                Some(Mpi {
                    family,
                    $($handle: match family {
                        Family::OpenMpi => variable($variable)?,
                        Family::Mpich => $mpich_handle,
                        Family::Standard => $standard_handle,
                    },)*
                    $($field: [$open, $mpich, $standard][family as usize] as $type,)*
                })
            }
        }
    };
}

// Open MPI, MPICH and the standard ABI, in that order.
constants! {
    handles {
        comm_world "MPI_COMM_WORLD" = c"ompi_mpi_comm_world", 0x4400_0000, 0x101;
        comm_self "MPI_COMM_SELF" = c"ompi_mpi_comm_self", 0x4400_0001, 0x102;
        comm_null "MPI_COMM_NULL" = c"ompi_mpi_comm_null", 0x0400_0000, 0x100;
        info_null "MPI_INFO_NULL" = c"ompi_mpi_info_null", 0x1c00_0000, 0x130;
        request_null "MPI_REQUEST_NULL" = c"ompi_request_null", 0x2c00_0000, 0x180;
        datatype_null "MPI_DATATYPE_NULL" = c"ompi_mpi_datatype_null", 0x0c00_0000, 0x200;
        errors_return "MPI_ERRORS_RETURN" = c"ompi_mpi_errors_return", 0x5400_0001, 0x143;
        byte "MPI_BYTE" = c"ompi_mpi_byte", 0x4c00_010d, 0x247;
        packed "MPI_PACKED" = c"ompi_mpi_packed", 0x4c00_010f, 0x207;
        int64 "MPI_INT64_T" = c"ompi_mpi_int64_t", 0x4c00_083a, 0x258;
        max "MPI_MAX" = c"ompi_mpi_op_max", 0x5800_0001, 0x23;
        min "MPI_MIN" = c"ompi_mpi_op_min", 0x5800_0002, 0x22;
        sum "MPI_SUM" = c"ompi_mpi_op_sum", 0x5800_0003, 0x21;
        prod "MPI_PROD" = c"ompi_mpi_op_prod", 0x5800_0004, 0x24;
        land "MPI_LAND" = c"ompi_mpi_op_land", 0x5800_0005, 0x30;
        band "MPI_BAND" = c"ompi_mpi_op_band", 0x5800_0006, 0x28;
        lor "MPI_LOR" = c"ompi_mpi_op_lor", 0x5800_0007, 0x31;
        bor "MPI_BOR" = c"ompi_mpi_op_bor", 0x5800_0008, 0x29;
        lxor "MPI_LXOR" = c"ompi_mpi_op_lxor", 0x5800_0009, 0x32;
        bxor "MPI_BXOR" = c"ompi_mpi_op_bxor", 0x5800_000a, 0x2a;
        minloc "MPI_MINLOC" = c"ompi_mpi_op_minloc", 0x5800_000b, 0x38;
        maxloc "MPI_MAXLOC" = c"ompi_mpi_op_maxloc", 0x5800_000c, 0x39;
    }
    numbers {
        in_place: Word, "MPI_IN_PLACE" = 1, -1, 1;
        status_ignore: Word, "MPI_STATUS_IGNORE" = 0, 1, 0;
        statuses_ignore: Word, "MPI_STATUSES_IGNORE" = 0, 1, 0;
        status_bytes: usize, "sizeof(MPI_Status)" = 24, 20, 32;
        source_offset: usize, "offsetof(MPI_Status, MPI_SOURCE)" = 0, 8, 0;
        error_offset: usize, "offsetof(MPI_Status, MPI_ERROR)" = 8, 16, 8;
        handle_bytes: usize, "sizeof(MPI_Request)" = 8, 4, 8;
        proc_null: i32, "MPI_PROC_NULL" = -2, -1, -3;
        root: i32, "MPI_ROOT" = -4, -3, -4;
        any_source: i32, "MPI_ANY_SOURCE" = -1, -2, -1;
        thread_multiple: i32, "MPI_THREAD_MULTIPLE" = 3, 3, 4096;
        any_tag: i32, "MPI_ANY_TAG" = -1, -1, -2;
        undefined: i32, "MPI_UNDEFINED" = -32766, -32766, -32766;
        comm_type_shared: i32, "MPI_COMM_TYPE_SHARED" = 0, 1, 221;
        cart: i32, "MPI_CART" = 1, 2, 211;
        graph: i32, "MPI_GRAPH" = 2, 1, 212;
        order_c: i32, "MPI_ORDER_C" = 0, 56, 12;
        err_truncate: i32, "MPI_ERR_TRUNCATE" = 15, 14, 15;
        err_other: i32, "MPI_ERR_OTHER" = 16, 15, 16;
        err_in_status: i32, "MPI_ERR_IN_STATUS" = 18, 17, 19;
        err_pending: i32, "MPI_ERR_PENDING" = 19, 18, 18;
        err_no_memory: i32, "MPI_ERR_NO_MEM" = 39, 34, 39;
        err_unsupported: i32, "MPI_ERR_UNSUPPORTED_OPERATION" = 52, 44, 55;
        combiner_named: i32, "MPI_COMBINER_NAMED" = 0, 1, 101;
        combiner_dup: i32, "MPI_COMBINER_DUP" = 1, 2, 102;
        combiner_contiguous: i32, "MPI_COMBINER_CONTIGUOUS" = 2, 3, 103;
        combiner_vector: i32, "MPI_COMBINER_VECTOR" = 3, 4, 104;
        combiner_hvector: i32, "MPI_COMBINER_HVECTOR" = 5, 6, 105;
        combiner_indexed: i32, "MPI_COMBINER_INDEXED" = 6, 7, 106;
        combiner_hindexed: i32, "MPI_COMBINER_HINDEXED" = 8, 9, 107;
        combiner_indexed_block: i32, "MPI_COMBINER_INDEXED_BLOCK" = 9, 10, 108;
        combiner_hindexed_block: i32, "MPI_COMBINER_HINDEXED_BLOCK" = 18, 19, 109;
        combiner_struct: i32, "MPI_COMBINER_STRUCT" = 11, 12, 110;
        combiner_subarray: i32, "MPI_COMBINER_SUBARRAY" = 12, 13, 111;
        combiner_resized: i32, "MPI_COMBINER_RESIZED" = 17, 18, 116;
    }
}
