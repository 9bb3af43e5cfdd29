! The column physics of a weather model. Rank 0 has more columns, so it is slower in every scheme. The fix deals them
! evenly.
!
! build: mpif90.mpich -g -O3 -march=native -ffast-math
! mpi: mpich
! ranks: 2
! kind: straggler
! function: physics::advance
module physics
  implicit none
  integer, parameter :: levels = 64
  real(8), allocatable :: heat(:, :), vapour(:, :), cloud(:, :), wind(:, :)
contains
  subroutine radiate()
    heat = heat + 1d-3*(1/(1 + cloud) - sqrt(heat)/17)
  end subroutine

  subroutine condense()
    cloud = cloud + 1d-3*(vapour/sqrt(heat) - cloud/(1 + cloud))
  end subroutine

  subroutine evaporate()
    vapour = vapour + 1d-3*(sqrt(1 + wind*wind)/(1 + vapour) - vapour)
  end subroutine

  subroutine rain_out()
    cloud = cloud - 1d-4*cloud*sqrt(cloud)/(1 + vapour)
  end subroutine

  subroutine drag()
    wind = wind + 1d-3*(1 - wind*sqrt(1 + wind*wind)/(20 + cloud))
  end subroutine

  subroutine convect()
    heat = heat + 1d-3*sqrt(vapour)/(1 + wind*wind)
  end subroutine

  subroutine advance()
    call radiate()
    call condense()
    call evaporate()
    call rain_out()
    call drag()
    call convect()
  end subroutine
end module

program straggler_columns
  use mpi
  use physics
  implicit none
  integer, parameter :: columns = 6000, steps = 1600
  integer :: rank, error, cut, first, last, column, step
  real(8) :: total
  character(8) :: argument

  call get_command_argument(1, argument)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  cut = merge(columns/2, columns*7/10, argument == 'fix')
  first = merge(1, cut + 1, rank == 0)
  last = merge(cut, columns, rank == 0)
  allocate (heat(levels, first:last), vapour(levels, first:last), cloud(levels, first:last), wind(levels, first:last))
  do column = first, last
    heat(:, column) = 280 + 10*cos(0.01d0*column)
  end do
  vapour = 0.5d0
  cloud = 0.1d0
  wind = 3
  do step = 1, steps
    call advance()
    total = sum(heat(1, :))
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  if (rank == 0) print '(a, es16.8)', 'result', total
  call MPI_Finalize(error)
end program
