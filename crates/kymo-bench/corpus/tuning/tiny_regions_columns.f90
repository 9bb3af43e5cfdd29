! Jacobi sweeps with a parallel region for every short column. The fix makes the outer loop the parallel one.
!
! build: gfortran -g -O3 -march=native -fopenmp
! threads: 2
! kind: tiny_regions
! function: poisson::relax_by_columns
module poisson
  implicit none
  integer, parameter :: rows = 2048, columns = 225
  real(8) :: source(rows, columns)
contains
  pure real(8) function relaxed(field, i, j)
    real(8), intent(in) :: field(rows, columns)
    integer, intent(in) :: i, j
    relaxed = (field(i - 1, j) + field(i + 1, j) + field(i, j - 1) + field(i, j + 1) + source(i, j))/ &
              (4 + 1d-3*sqrt(1 + field(i, j)**2))
  end function

  subroutine relax_by_columns(new, old)
    real(8), intent(inout) :: new(rows, columns)
    real(8), intent(in) :: old(rows, columns)
    integer :: i, j
    do j = 2, columns - 1
      !$omp parallel do simd
      do i = 2, rows - 1
        new(i, j) = relaxed(old, i, j)
      end do
    end do
  end subroutine

  subroutine relax_at_once(new, old)
    real(8), intent(inout) :: new(rows, columns)
    real(8), intent(in) :: old(rows, columns)
    integer :: i, j
    !$omp parallel do
    do j = 2, columns - 1
      !$omp simd
      do i = 2, rows - 1
        new(i, j) = relaxed(old, i, j)
      end do
    end do
  end subroutine
end module

program tiny_regions_columns
  use poisson
  implicit none
  integer, parameter :: sweeps = 1800
  real(8), allocatable :: field(:, :), spare(:, :)
  procedure(relax_at_once), pointer :: relax
  integer :: sweep
  character(8) :: argument

  call get_command_argument(1, argument)
  relax => relax_by_columns
  if (argument == 'fix') relax => relax_at_once
  allocate (field(rows, columns), spare(rows, columns), source=0d0)
  source = 1d-3
  do sweep = 1, sweeps
    call relax(spare, field)
    call relax(field, spare)
  end do
  print '(a, es16.8)', 'result', sum(field)
end program
