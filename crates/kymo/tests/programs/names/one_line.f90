! gfortran's line table puts both calls of MPI_Waitall on the SUBROUTINE line.
module halo
  use mpi
contains
  subroutine exchange(count)
    integer :: count, error, requests(2), statuses(mpi_status_size, 2)
    requests = mpi_request_null
    call mpi_waitall(count, requests, statuses, error)
    if (count == 1) call mpi_waitall(count, requests, statuses, error)
    call mpi_barrier(mpi_comm_world, error)
  end subroutine
end module

program one_line
  use halo
  integer :: error
  integer, volatile :: count
  call mpi_init(error)
  do i = 1, 2
    count = i
    call exchange(count)
  end do
  call mpi_finalize(error)
end program
