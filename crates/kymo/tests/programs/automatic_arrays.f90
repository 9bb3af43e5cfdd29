! With -Ofast and wide vectors, gfortran realigns the stack of a routine that has automatic arrays.
module smoothing
  implicit none
contains
  subroutine smooth(field, n)
    integer, intent(in) :: n
    real(8), intent(inout) :: field(n)
    real(8) :: left(n), right(n)
    integer :: pass
    do pass = 1, 200
      left = cshift(field, 1)
      right = sqrt(field + left)
      field = 0.25d0*left + 0.5d0*right + 0.25d0*field
    end do
  end subroutine

  subroutine relax(n)
    integer, intent(in) :: n
    real(8) :: field(n), seconds
    call random_number(field)
    seconds = 0
    do while (seconds < 0.4d0)
      call smooth(field, n)
      call cpu_time(seconds)
    end do
    print *, all(field > 0)
  end subroutine
end module

program automatic_arrays
  use smoothing
  implicit none
  call relax(4000 + command_argument_count())
end program
