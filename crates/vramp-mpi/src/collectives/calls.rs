//! The table of collectives. Each row exports the blocking, non-blocking and persistent forms, and the
//! `_c` form of each. The names of the arguments say what they are.

use super::{Pattern, carry_out, is_worth_agreeing};
use crate::shadow::may_need;

macro_rules! collectives {
    ($(
        $pattern:ident: $now:ident $now_c:ident $later:ident $later_c:ident $init:ident $init_c:ident $old_init:ident
        ($($arg:ident $(: $kind:ident)?),*) in [$($buffer:ident),*] $(reducing ($count:expr, $comm:expr))?;
    )*) => {$(
        wrappers! { |mpi, call|
            fn $now | $now_c ($($arg $(: $kind)?),*)
                if ($(may_need($buffer))||* $(|| is_worth_agreeing(mpi, call, Pattern::$pattern, $count, $comm))?) {
                carry_out(mpi, call, Pattern::$pattern, &[$($arg),*])
            }
            fn $later | $later_c ($($arg $(: $kind)?,)* request) if ($(may_need($buffer))||*) {
                carry_out(mpi, call, Pattern::$pattern, &[$($arg,)* request])
            }
            fn $init | $init_c ($($arg $(: $kind)?,)* info, request) if ($(may_need($buffer))||*) {
                carry_out(mpi, call, Pattern::$pattern, &[$($arg,)* info, request])
            }
            // Open MPI 4's name for it.
            fn $old_init ($($arg,)* info, request) if ($(may_need($buffer))||*) {
                carry_out(mpi, call, Pattern::$pattern, &[$($arg,)* info, request])
            }
        }
    )*};
}

collectives! {
    Bcast: MPI_Bcast MPI_Bcast_c MPI_Ibcast MPI_Ibcast_c MPI_Bcast_init MPI_Bcast_init_c MPIX_Bcast_init
        (recv, recvcount: Count, recvtype, root, comm) in [recv];
    Gather: MPI_Gather MPI_Gather_c MPI_Igather MPI_Igather_c MPI_Gather_init MPI_Gather_init_c
        MPIX_Gather_init
        (send, sendcount: Count, sendtype, recv, recvcount: Count, recvtype, root, comm) in [send, recv];
    Gather: MPI_Gatherv MPI_Gatherv_c MPI_Igatherv MPI_Igatherv_c MPI_Gatherv_init MPI_Gatherv_init_c
        MPIX_Gatherv_init
        (send, sendcount: Count, sendtype,
         recv, recvcounts: RootCounts, recvdispls: RootCounts, recvtype, root, comm) in [send, recv];
    Scatter: MPI_Scatter MPI_Scatter_c MPI_Iscatter MPI_Iscatter_c MPI_Scatter_init MPI_Scatter_init_c
        MPIX_Scatter_init
        (send, sendcount: Count, sendtype, recv, recvcount: Count, recvtype, root, comm) in [send, recv];
    Scatter: MPI_Scatterv MPI_Scatterv_c MPI_Iscatterv MPI_Iscatterv_c MPI_Scatterv_init MPI_Scatterv_init_c
        MPIX_Scatterv_init
        (send, sendcounts: RootCounts, senddispls: RootCounts, sendtype,
         recv, recvcount: Count, recvtype, root, comm) in [send, recv];
    Allgather: MPI_Allgather MPI_Allgather_c MPI_Iallgather MPI_Iallgather_c MPI_Allgather_init
        MPI_Allgather_init_c MPIX_Allgather_init
        (send, sendcount: Count, sendtype, recv, recvcount: Count, recvtype, comm) in [send, recv];
    Allgather: MPI_Allgatherv MPI_Allgatherv_c MPI_Iallgatherv MPI_Iallgatherv_c MPI_Allgatherv_init
        MPI_Allgatherv_init_c MPIX_Allgatherv_init
        (send, sendcount: Count, sendtype,
         recv, recvcounts: Counts, recvdispls: Counts, recvtype, comm) in [send, recv];
    Alltoall: MPI_Alltoall MPI_Alltoall_c MPI_Ialltoall MPI_Ialltoall_c MPI_Alltoall_init MPI_Alltoall_init_c
        MPIX_Alltoall_init
        (send, sendcount: Count, sendtype, recv, recvcount: Count, recvtype, comm) in [send, recv];
    Alltoall: MPI_Alltoallv MPI_Alltoallv_c MPI_Ialltoallv MPI_Ialltoallv_c MPI_Alltoallv_init
        MPI_Alltoallv_init_c MPIX_Alltoallv_init
        (send, sendcounts: SendCounts, senddispls: SendCounts, sendtype,
         recv, recvcounts: Counts, recvdispls: Counts, recvtype, comm) in [send, recv];
    Alltoall: MPI_Alltoallw MPI_Alltoallw_c MPI_Ialltoallw MPI_Ialltoallw_c MPI_Alltoallw_init
        MPI_Alltoallw_init_c MPIX_Alltoallw_init
        (send, sendcounts: SendCounts, senddispls: SendCounts, sendtypes,
         recv, recvcounts: Counts, recvdispls: Counts, recvtypes, comm) in [send, recv];
    NeighbourAllgather: MPI_Neighbor_allgather MPI_Neighbor_allgather_c MPI_Ineighbor_allgather
        MPI_Ineighbor_allgather_c MPI_Neighbor_allgather_init MPI_Neighbor_allgather_init_c
        MPIX_Neighbor_allgather_init
        (send, sendcount: Count, sendtype, recv, recvcount: Count, recvtype, comm) in [send, recv];
    NeighbourAllgather: MPI_Neighbor_allgatherv MPI_Neighbor_allgatherv_c MPI_Ineighbor_allgatherv
        MPI_Ineighbor_allgatherv_c MPI_Neighbor_allgatherv_init MPI_Neighbor_allgatherv_init_c
        MPIX_Neighbor_allgatherv_init
        (send, sendcount: Count, sendtype,
         recv, recvcounts: Sources, recvdispls: Sources, recvtype, comm) in [send, recv];
    NeighbourAlltoall: MPI_Neighbor_alltoall MPI_Neighbor_alltoall_c MPI_Ineighbor_alltoall
        MPI_Ineighbor_alltoall_c MPI_Neighbor_alltoall_init MPI_Neighbor_alltoall_init_c
        MPIX_Neighbor_alltoall_init
        (send, sendcount: Count, sendtype, recv, recvcount: Count, recvtype, comm) in [send, recv];
    NeighbourAlltoall: MPI_Neighbor_alltoallv MPI_Neighbor_alltoallv_c MPI_Ineighbor_alltoallv
        MPI_Ineighbor_alltoallv_c MPI_Neighbor_alltoallv_init MPI_Neighbor_alltoallv_init_c
        MPIX_Neighbor_alltoallv_init
        (send, sendcounts: Targets, senddispls: Targets, sendtype,
         recv, recvcounts: Sources, recvdispls: Sources, recvtype, comm) in [send, recv];
    NeighbourAlltoall: MPI_Neighbor_alltoallw MPI_Neighbor_alltoallw_c MPI_Ineighbor_alltoallw
        MPI_Ineighbor_alltoallw_c MPI_Neighbor_alltoallw_init MPI_Neighbor_alltoallw_init_c
        MPIX_Neighbor_alltoallw_init
        (send, sendcounts: Targets, senddispls, sendtypes,
         recv, recvcounts: Sources, recvdispls, recvtypes, comm) in [send, recv];
    Allreduce: MPI_Allreduce MPI_Allreduce_c MPI_Iallreduce MPI_Iallreduce_c MPI_Allreduce_init
        MPI_Allreduce_init_c MPIX_Allreduce_init
        (send, recv, count: Count, datatype, op, comm) in [send, recv] reducing (count, comm);
    Reduce: MPI_Reduce MPI_Reduce_c MPI_Ireduce MPI_Ireduce_c MPI_Reduce_init MPI_Reduce_init_c
        MPIX_Reduce_init
        (send, recv, count: Count, datatype, op, root, comm) in [send, recv] reducing (count, comm);
    Scan: MPI_Scan MPI_Scan_c MPI_Iscan MPI_Iscan_c MPI_Scan_init MPI_Scan_init_c MPIX_Scan_init
        (send, recv, count: Count, datatype, op, comm) in [send, recv] reducing (count, comm);
    Exscan: MPI_Exscan MPI_Exscan_c MPI_Iexscan MPI_Iexscan_c MPI_Exscan_init MPI_Exscan_init_c
        MPIX_Exscan_init
        (send, recv, count: Count, datatype, op, comm) in [send, recv] reducing (count, comm);
    ReduceScatterBlock: MPI_Reduce_scatter_block MPI_Reduce_scatter_block_c MPI_Ireduce_scatter_block
        MPI_Ireduce_scatter_block_c MPI_Reduce_scatter_block_init MPI_Reduce_scatter_block_init_c
        MPIX_Reduce_scatter_block_init
        (send, recv, count: Count, datatype, op, comm) in [send, recv] reducing (count, comm);
    ReduceScatter: MPI_Reduce_scatter MPI_Reduce_scatter_c MPI_Ireduce_scatter MPI_Ireduce_scatter_c
        MPI_Reduce_scatter_init MPI_Reduce_scatter_init_c MPIX_Reduce_scatter_init
        (send, recv, count: LocalCounts, datatype, op, comm) in [send, recv] reducing (count, comm);
}
