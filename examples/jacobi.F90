! Jacobi iterations on a plate that is split among MPI ranks, with OpenACC. It forgets its data region, so both grids
! travel to the device and back in every step. -DDATA_REGION mends that.
!
!   mpif90 -O2 -g -fopenacc examples/jacobi.F90 -o jacobi
!   mpirun -np 2 kymo run ./jacobi
!   kymo report --table device
module plate
  use mpi
  implicit none
  integer, parameter :: n = 512
contains
  ! Columns 0 and n + 1 belong to the neighbours.
  subroutine exchange(t, left, right)
    real(8), intent(inout) :: t(n, 0:n + 1)
    integer, intent(in) :: left, right
    integer :: error
    !$acc update self(t(:, 1:1)) if_present
    !$acc update self(t(:, n:n)) if_present
    call MPI_Sendrecv(t(:, 1), n, MPI_REAL8, left, 0, t(:, n + 1), n, MPI_REAL8, right, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Sendrecv(t(:, n), n, MPI_REAL8, right, 1, t(:, 0), n, MPI_REAL8, left, 1, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    !$acc update device(t(:, 0:0)) if_present
    !$acc update device(t(:, n + 1:n + 1)) if_present
  end subroutine

  subroutine sweep(old, new)
    real(8), intent(in) :: old(n, 0:n + 1)
    real(8), intent(inout) :: new(n, 0:n + 1)
    integer :: i, j
    !$acc parallel loop collapse(2) copyin(old) copy(new)
    do j = 1, n
      do i = 2, n - 1
        new(i, j) = (old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1)) / 4
      end do
    end do
  end subroutine
end module

program jacobi
  use plate
  implicit none
  real(8), save :: a(n, 0:n + 1), b(n, 0:n + 1)
  integer :: rank, ranks, left, right, step, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  left = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  right = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)
  a = 0
  a(1, :) = 100
  b = a

#ifdef DATA_REGION
  !$acc data copy(a) copyin(b)
#endif
  do step = 1, 50
    call exchange(a, left, right)
    call sweep(a, b)
    call exchange(b, left, right)
    call sweep(b, a)
  end do
#ifdef DATA_REGION
  !$acc end data
#endif

  if (rank == 0) print '(a, f7.3)', 'near the warm edge: ', a(3, n / 2)
  call MPI_Finalize(error)
end program
