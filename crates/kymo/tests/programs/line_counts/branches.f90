! Every kind of branch, one statement a line. "runs N" gives a line's true count.
module kernels
  implicit none
  integer :: total = 0
contains
  subroutine loops(n)
    integer, intent(in) :: n
    integer :: i
    if (n < 0) then
      return ! runs 1
    end if
    do i = 1, n
      if (i == 3) then
        cycle ! runs 7
      end if
      if (i == 7) then
        exit ! runs 3
      end if
      total = total + i
      total = total + 1 ! runs 32, and gcov adds the loop's exits
    end do
    if (n == 4) then
      go to 10 ! runs 1
    else if (n > 6) then
      total = total - 1
    else
      total = total + 2
    end if
    total = total + 3
10  total = total + 4
  end subroutine

  subroutine choose(n)
    integer, intent(in) :: n
    select case (n) ! runs 11, and gcov adds one
    case (0)
      total = total + 1
    case (1, 2)
      total = total + 2 ! runs 2
    case (3)
      return
    case (4)
      total = total + 4
    case (5)
      total = total + 5
    case (12)
      total = total + 12 ! runs 0
    case default
      total = total - 1
    end select
    total = total + 1
  end subroutine

  recursive function fibonacci(n) result(value)
    integer, intent(in) :: n
    integer :: value
    if (n < 2) then
      value = n
      return
    end if
    value = fibonacci(n - 1)
    value = value + fibonacci(n - 2) ! runs 88
  end function

  subroutine never_called()
    total = 0 ! runs 0
  end subroutine
end module

program branches
  use kernels
  implicit none
  integer :: n
  n = -1
  do while (n < 10)
    call loops(n)
    call choose(n)
    n = n + 1 ! runs 11
  end do
  total = total + fibonacci(10)
  if (total < 0) then
    error stop ! runs 0
  end if
  print *, total
end program
