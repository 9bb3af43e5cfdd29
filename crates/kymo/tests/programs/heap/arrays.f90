program arrays
  implicit none
  real(8), allocatable :: field(:)
  integer :: step

  do step = 1, 3
    allocate(field(1000 * step))
    field = step
    print *, sum(field)
    deallocate(field)
  end do
end program
