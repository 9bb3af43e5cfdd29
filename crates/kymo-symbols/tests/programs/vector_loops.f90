! Loops of many shapes, for comparing their widths with what the compiler reports.
module kernels
  implicit none
contains
  subroutine scale(n, y, x, a)
    integer, intent(in) :: n
    real(8), intent(inout) :: y(n)
    real(8), intent(in) :: x(n), a
    integer :: i
    do i = 1, n
      y(i) = y(i) + a * x(i)
    end do
  end subroutine

  subroutine whole_arrays(n, y, x)
    integer, intent(in) :: n
    real, intent(inout) :: y(n)
    real, intent(in) :: x(n)
    y = sqrt(x) / (y + 1)
  end subroutine

  subroutine smooth(n, next, now)
    integer, intent(in) :: n
    real(8), intent(out) :: next(n, n)
    real(8), intent(in) :: now(n, n)
    integer :: i, j
    do j = 2, n - 1
      do i = 2, n - 1
        next(i, j) = 0.25d0 * (now(i - 1, j) + now(i + 1, j) + now(i, j - 1) + now(i, j + 1))
      end do
    end do
  end subroutine

  subroutine rotate(n, z, turn)
    integer, intent(in) :: n
    complex(8), intent(inout) :: z(n)
    complex(8), intent(in) :: turn
    integer :: i
    do i = 1, n
      z(i) = z(i) * turn
    end do
  end subroutine

  subroutine advance(n, x, v, force, step)
    integer, intent(in) :: n
    real(8), intent(inout) :: x(n), v(n)
    real(8), intent(in) :: force(n), step
    integer :: i
    if (step > 0) then
      v = v * 0.99d0
    end if
    do i = 1, n
      v(i) = v(i) + step * force(i)
      x(i) = x(i) + step * v(i)
    end do
  end subroutine

  subroutine eliminate(n, x, factor)
    integer, intent(in) :: n
    real(8), intent(inout) :: x(n)
    real(8), intent(in) :: factor(n)
    integer :: i
    do i = 2, n
      x(i) = x(i) - factor(i) * x(i - 1)
    end do
  end subroutine
end module
