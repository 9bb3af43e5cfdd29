! Spawns two copies of itself, which print their argument.
program spawner
  use mpi
  implicit none
  integer :: parent, workers, error
  character(len=256) :: own, argument

  call MPI_Init(error)
  call MPI_Comm_get_parent(parent, error)
  if (parent == MPI_COMM_NULL) then
    call get_command_argument(0, own)
    call MPI_Comm_spawn(trim(own), ['work', '    '], 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, workers, &
                        MPI_ERRCODES_IGNORE, error)
    call MPI_Comm_disconnect(workers, error)
  else
    call get_command_argument(1, argument)
    print '(a)', trim(argument)
    call MPI_Comm_disconnect(parent, error)
  end if
  call MPI_Finalize(error)
end program
