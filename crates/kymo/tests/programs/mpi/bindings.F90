! Fortran's special arguments on two ranks, through the binding that BINDING names: 1 mpif.h, 2 mpi, 3 mpi_f08.
program bindings
#if BINDING == 2
  use mpi
#elif BINDING == 3
  use mpi_f08
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
#if BINDING == 3
  type(MPI_Datatype) :: absolute
  type(MPI_Request) :: requests(2)
  type(MPI_Comm) :: reversed
#else
  integer :: absolute, requests(2), reversed
#endif
  integer :: rank, error, total(1), gathered(2), counts(2), offsets(2)
  integer, volatile :: given(3), taken(8)
  integer(MPI_ADDRESS_KIND) :: address(1)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  given = rank + 1
  call MPI_Get_address(given, address(1), error)
  call MPI_Type_create_hindexed(1, [3], address, MPI_INTEGER, absolute, error)
  call MPI_Type_commit(absolute, error)

  if (rank == 0) then
    call MPI_Send(MPI_BOTTOM, 1, absolute, 0, 7, reversed, error)
  else
    call MPI_Recv(taken, 8, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, MPI_STATUS_IGNORE, error)
    if (taken(3) /= 1) error stop 'wrong message'
  end if
  call MPI_Irecv(taken, 8, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, requests(1), error)
  call MPI_Isend(given, 2, MPI_INTEGER, rank, 7, reversed, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)

  total = taken(2)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  gathered = rank
  counts = 1
  offsets = [0, 1]
  call MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, gathered, counts, offsets, MPI_INTEGER, MPI_COMM_WORLD, error)
  if (total(1) /= 3 .or. any(gathered /= [0, 1])) error stop 'wrong result'
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
