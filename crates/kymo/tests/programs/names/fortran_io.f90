! Formatted output, and a derived type's own procedure for it, which the runtime library calls.
module points
  type point
  contains
    procedure :: show
    generic :: write(formatted) => show
  end type
contains
  subroutine show(self, unit, form, widths, status, message)
    class(point), intent(in) :: self
    integer, intent(in) :: unit, widths(:)
    character(*), intent(in) :: form
    integer, intent(out) :: status
    character(*), intent(inout) :: message
    real(8), volatile :: x = 1
    do i = 1, 20000000
      x = x * 0.99d0 + 1
    end do
    status = 0
  end subroutine
end module

program output
  use points
  character(40) :: text
  do i = 1, 60000
    write (text, '(es30.20)') sqrt(dble(i))
  end do
  write (text, '(dt)') point()
end program
