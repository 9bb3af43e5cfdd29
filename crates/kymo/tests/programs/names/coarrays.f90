! Each SYNC ALL is an MPI_Barrier that the coarray library makes.
program images
  integer :: cells(10)[*], step
  cells = this_image()
  do step = 1, 3
    sync all
  end do
  do step = 1, 5
    sync all
  end do
end program
