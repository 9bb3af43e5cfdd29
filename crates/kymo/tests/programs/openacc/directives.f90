! A comment in capitals marks a line that the tests look for.
module field
  implicit none
contains
  subroutine scale(a)
    real(8), intent(inout) :: a(:)
    integer :: i
    !$acc parallel loop copy(a) ! SCALE
    do i = 1, size(a)
      a(i) = 2 * a(i)
    end do
  end subroutine
end module

program demo
  use field
  implicit none
  real(8), allocatable :: a(:)
  real(8) :: total
  integer :: i

  allocate (a(5000), source=1d0)
  total = 0
  !$acc data copy(a) ! REGION
  call scale(a)
  call scale(a)
  !$acc parallel loop reduction(+:total) ! SUM
  do i = 1, size(a)
    total = total + a(i)
  end do
  !$acc end data
  print *, total
end program
