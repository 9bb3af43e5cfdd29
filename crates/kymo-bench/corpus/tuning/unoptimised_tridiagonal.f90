! Implicit diffusion along a rod, by the Thomas algorithm, in a debug build. The fix turns optimisation on.
!
! build: gfortran -g -O0
! fixed_build: gfortran -g -O3 -march=native
! kind: unoptimised
! function: rod::solve_tridiagonal
module rod
  implicit none
contains
  subroutine solve_tridiagonal(lower, diagonal, upper, values)
    real(8), intent(in) :: lower(:), diagonal(:), upper(:)
    real(8), intent(inout) :: values(:)
    real(8) :: factor(size(values)), pivot
    integer :: i
    factor(1) = upper(1)/diagonal(1)
    values(1) = values(1)/diagonal(1)
    do i = 2, size(values)
      pivot = diagonal(i) - lower(i)*factor(i - 1)
      factor(i) = upper(i)/pivot
      values(i) = (values(i) - lower(i)*values(i - 1))/pivot
    end do
    do i = size(values) - 1, 1, -1
      values(i) = values(i) - factor(i)*values(i + 1)
    end do
  end subroutine
end module

program unoptimised_tridiagonal
  use rod
  implicit none
  integer, parameter :: points = 2000, steps = 50000
  real(8) :: off_diagonal(points), diagonal(points), temperature(points)
  integer :: step

  off_diagonal = -0.4d0
  diagonal = 1.8d0
  temperature = 300
  do step = 1, steps
    temperature(points/2) = 400
    call solve_tridiagonal(off_diagonal, diagonal, off_diagonal, temperature)
  end do
  print '(a, es16.8)', 'result', sum(temperature)
end program
