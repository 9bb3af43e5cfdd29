module solver
  implicit none
contains
  recursive integer function fib(n) result(value)
    integer, intent(in) :: n
    value = n
    if (n >= 2) value = fib(n - 1) + fib(n - 2)
  end function

  subroutine step()
    print *, fib(15)
  end subroutine
end module

program driver
  use solver
  implicit none
  call step()
  call step()
end program
