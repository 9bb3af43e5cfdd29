! Reaction and diffusion on a periodic grid, with a nonblocking halo exchange.
!
! build: mpif90.openmpi -g -O3 -march=native -ffast-math
! mpi: openmpi
! ranks: 2
! kind: none
module grid
  use mpi
  implicit none
  integer, parameter :: rows = 400, columns = 2000
contains
  subroutine exchange_halos(field, neighbour)
    real(8), intent(inout), asynchronous :: field(rows, 0:columns + 1)
    integer, intent(in) :: neighbour
    integer :: requests(4), error
    call MPI_Irecv(field(1, 0), rows, MPI_DOUBLE_PRECISION, neighbour, 0, MPI_COMM_WORLD, requests(1), error)
    call MPI_Irecv(field(1, columns + 1), rows, MPI_DOUBLE_PRECISION, neighbour, 1, MPI_COMM_WORLD, requests(2), error)
    call MPI_Isend(field(1, columns), rows, MPI_DOUBLE_PRECISION, neighbour, 0, MPI_COMM_WORLD, requests(3), error)
    call MPI_Isend(field(1, 1), rows, MPI_DOUBLE_PRECISION, neighbour, 1, MPI_COMM_WORLD, requests(4), error)
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE, error)
  end subroutine

  subroutine advance(new, old)
    real(8), intent(inout) :: new(rows, 0:columns + 1)
    real(8), intent(in) :: old(rows, 0:columns + 1)
    integer :: i, j
    do j = 1, columns
      do i = 2, rows - 1
        new(i, j) = 0.2d0*(old(i, j) + old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1)) + &
                    0.01d0*old(i, j)*(1 - old(i, j))/sqrt(1 + old(i, j))
      end do
    end do
  end subroutine
end module

program sound_halo
  use grid
  implicit none
  integer, parameter :: steps = 1600
  real(8), allocatable :: field(:, :), spare(:, :)
  real(8) :: total
  integer :: rank, error, step

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  allocate (field(rows, 0:columns + 1), spare(rows, 0:columns + 1), source=0.1d0*(1 + rank))
  do step = 1, steps
    call exchange_halos(field, 1 - rank)
    call advance(spare, field)
    call exchange_halos(spare, 1 - rank)
    call advance(field, spare)
  end do
  total = sum(field)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  if (rank == 0) print '(a, es16.8)', 'result', total
  call MPI_Finalize(error)
end program
