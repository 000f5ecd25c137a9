! A Fortran program on device memory. BINDING is 77 for mpif.h, 90 for `use mpi` and 8 for `use mpi_f08`.
program ring
  use, intrinsic :: iso_c_binding
#if BINDING == 8
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
  interface
    type(c_ptr) function device_alloc(bytes) bind(c)
      import
      integer(c_size_t), value :: bytes
    end function
    subroutine upload(to, from, bytes) bind(c)
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end subroutine
    subroutine download(to, from, bytes) bind(c)
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end subroutine
    subroutine page_out() bind(c)
    end subroutine
  end interface
#if BINDING == 8
  type(MPI_Request) :: requests(2)
#else
  integer :: requests(2)
#endif
  integer, parameter :: n = 270001
  integer(c_size_t), parameter :: bytes = 8 * n
  real(8), target, save :: host(n), steps(n)
  real(8), pointer, contiguous :: a(:), b(:)
  integer :: rank, ranks, previous, error, i

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  previous = mod(rank + ranks - 1, ranks)
  call c_f_pointer(device_alloc(bytes), a, [n])
  call c_f_pointer(device_alloc(bytes), b, [n])
  do i = 1, n
    steps(i) = i
  end do
  host = steps + rank
  call upload(c_loc(a), c_loc(host), bytes)

  call page_out()
  call MPI_Irecv(b, n, MPI_DOUBLE_PRECISION, previous, 0, MPI_COMM_WORLD, requests(1), error)
  call MPI_Isend(a, n, MPI_DOUBLE_PRECISION, mod(rank + 1, ranks), 0, MPI_COMM_WORLD, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call expect(n, 1, previous)
  call MPI_Allreduce(a, b, n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call expect(n, ranks, ranks * (ranks - 1) / 2)
  call MPI_Scan(a, b, 9, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD, error)
  call expect(9, 1, rank)
  call MPI_Allreduce(MPI_IN_PLACE, b, 9, MPI_DOUBLE_PRECISION, MPI_MIN, MPI_COMM_WORLD, error)
  call expect(9, 1, 0)
  if (rank == 0) print '(a)', 'passed'
  call MPI_Finalize(error)

contains

  ! Checks the first elements of b, and pages it out for the next call.
  subroutine expect(count, factor, offset)
    integer, intent(in) :: count, factor, offset
    call download(c_loc(host), c_loc(b), bytes)
    if (any(host(:count) /= steps(:count) * factor + offset)) error stop 'a wrong result'
    call page_out()
  end subroutine
end program
