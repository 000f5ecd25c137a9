//! MPI-IO through shadows. A read loads its buffer first, so that what lies past the file's end stays as it was.

use crate::collectives::forward_with;
use crate::shadow::{Flow, Shadow, may_need};

macro_rules! accesses {
    ($($flow:ident $name:ident $large:ident ($($offset:ident)?; $last:ident);)*) => {
        wrappers! { |mpi, call| $(
            fn $name | $large (file, $($offset,)? buffer, count: Count, datatype, $last) if (may_need(buffer)) {
                let shadow = Shadow::of(mpi, buffer, call.count(count), datatype, Flow::$flow)?;
                forward_with(mpi, call, &[file, $($offset,)? buffer, count, datatype, $last], [("buffer", shadow)])
            }
        )* }
    };
}

accesses! {
    Both MPI_File_read MPI_File_read_c (; status);
    Both MPI_File_read_all MPI_File_read_all_c (; status);
    Both MPI_File_read_at MPI_File_read_at_c (offset; status);
    Both MPI_File_read_at_all MPI_File_read_at_all_c (offset; status);
    Both MPI_File_read_shared MPI_File_read_shared_c (; status);
    Both MPI_File_read_ordered MPI_File_read_ordered_c (; status);
    Both MPI_File_iread MPI_File_iread_c (; request);
    Both MPI_File_iread_all MPI_File_iread_all_c (; request);
    Both MPI_File_iread_at MPI_File_iread_at_c (offset; request);
    Both MPI_File_iread_at_all MPI_File_iread_at_all_c (offset; request);
    Both MPI_File_iread_shared MPI_File_iread_shared_c (; request);
    Send MPI_File_write MPI_File_write_c (; status);
    Send MPI_File_write_all MPI_File_write_all_c (; status);
    Send MPI_File_write_at MPI_File_write_at_c (offset; status);
    Send MPI_File_write_at_all MPI_File_write_at_all_c (offset; status);
    Send MPI_File_write_shared MPI_File_write_shared_c (; status);
    Send MPI_File_write_ordered MPI_File_write_ordered_c (; status);
    Send MPI_File_iwrite MPI_File_iwrite_c (; request);
    Send MPI_File_iwrite_all MPI_File_iwrite_all_c (; request);
    Send MPI_File_iwrite_at MPI_File_iwrite_at_c (offset; request);
    Send MPI_File_iwrite_at_all MPI_File_iwrite_at_all_c (offset; request);
    Send MPI_File_iwrite_shared MPI_File_iwrite_shared_c (; request);
}
