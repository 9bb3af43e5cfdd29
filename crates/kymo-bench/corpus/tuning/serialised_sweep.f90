! Radiation crosses a slab, of which each rank has a part. Rank 1 can only start when rank 0 has swept every ray. The
! fix passes the rays on in bundles, so that the ranks overlap.
!
! build: mpif90.openmpi -g -O3 -march=native -ffast-math
! mpi: openmpi
! ranks: 2
! kind: serialised
! function: transport::attenuate, transport::sweep
module transport
  use mpi
  implicit none
  integer, parameter :: rays = 8000, layers = 4500
  real(8) :: intensity(rays), slant(rays), opacity(layers), glow(layers)
contains
  subroutine attenuate(first, last)
    integer, intent(in) :: first, last
    integer :: layer, ray
    real(8) :: depth
    do layer = 1, layers
      do ray = first, last
        depth = opacity(layer)*slant(ray)
        intensity(ray) = (intensity(ray) + depth*glow(layer))/(1 + depth)
      end do
    end do
  end subroutine

  subroutine sweep(rank, bundle)
    integer, intent(in) :: rank, bundle
    integer :: first, error
    intensity = 1
    do first = 1, rays, bundle
      if (rank == 1) then
        call MPI_Recv(intensity(first:), bundle, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
      end if
      call attenuate(first, first + bundle - 1)
      if (rank == 0) call MPI_Send(intensity(first:), bundle, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD, error)
    end do
  end subroutine
end module

program serialised_sweep
  use transport
  implicit none
  integer, parameter :: iterations = 130
  integer :: rank, error, iteration, ray
  real(8) :: escaping
  character(8) :: argument

  call get_command_argument(1, argument)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  slant = [(1 + 2d0*ray/rays, ray=1, rays)]
  opacity = 2d-4
  glow = 0.1d0
  do iteration = 1, iterations
    call sweep(rank, merge(rays/40, rays, argument == 'fix'))
    escaping = sum(intensity)/rays
    call MPI_Bcast(escaping, 1, MPI_DOUBLE_PRECISION, 1, MPI_COMM_WORLD, error)
    glow = 0.5d0*(glow + escaping)
  end do
  if (rank == 0) print '(a, es16.8)', 'result', escaping
  call MPI_Finalize(error)
end program
