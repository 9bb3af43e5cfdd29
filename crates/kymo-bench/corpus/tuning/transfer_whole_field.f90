! A wave on a membrane. Each rank sends its whole part to the other, which needs one column. The fix sends that column.
!
! build: mpif90.mpich -g -O3 -march=native -ffast-math
! mpi: mpich
! ranks: 2
! kind: transfer
! function: membrane::share_field
module membrane
  use mpi
  implicit none
  integer, parameter :: rows = 512, columns = 1024
  real(8) :: height(rows, 0:columns + 1), speed(rows, columns), theirs(rows, columns)
contains
  subroutine share_field(rank, width)
    integer, intent(in) :: rank, width
    integer :: first, error
    first = merge(columns - width + 1, 1, rank == 0)
    call MPI_Sendrecv(height(:, first:), rows*width, MPI_DOUBLE_PRECISION, 1 - rank, 0, &
                      theirs, rows*width, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    if (rank == 0) height(:, columns + 1) = theirs(:, 1)
    if (rank == 1) height(:, 0) = theirs(:, width)
  end subroutine

  subroutine vibrate()
    integer :: i, j
    real(8) :: curvature
    do j = 1, columns
      do i = 2, rows - 1
        curvature = height(i - 1, j) + height(i + 1, j) + height(i, j - 1) + height(i, j + 1) - 4*height(i, j)
        speed(i, j) = speed(i, j) + 0.1d0*curvature/sqrt(1 + (height(i + 1, j) - height(i - 1, j))**2)
      end do
    end do
    height(:, 1:columns) = height(:, 1:columns) + speed
  end subroutine
end module

program transfer_whole_field
  use membrane
  implicit none
  integer, parameter :: steps = 1300
  integer :: rank, error, step, i, j
  character(8) :: argument

  call get_command_argument(1, argument)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do concurrent(j=0:columns + 1, i=1:rows)
    height(i, j) = sin(0.02d0*i)*cos(0.01d0*(j + rank*columns))
  end do
  speed = 0
  do step = 1, steps
    call share_field(rank, merge(1, columns, argument == 'fix'))
    call vibrate()
  end do
  if (rank == 0) print '(a, es16.8)', 'result', sum(height**2)
  call MPI_Finalize(error)
end program
