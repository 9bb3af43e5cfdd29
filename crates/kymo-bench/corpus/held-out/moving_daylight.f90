! An energy balance model of a planet. Sunlight is only computed where it is day, and each rank holds one hemisphere, so
! the work follows the sun. The fix deals out the meridians in turn.
!
! build: mpif90.openmpi -g -O3 -march=native -ffast-math
! mpi: openmpi
! ranks: 2
! kind: moving_imbalance
! function: radiation::shortwave
module radiation
  implicit none
  integer, parameter :: bands = 256, layers = 40
  real(8) :: extinction(bands)
contains
  real(8) function shortwave(cos_zenith, humidity) result(absorbed)
    real(8), intent(in) :: cos_zenith, humidity
    real(8) :: beam(bands), depth
    integer :: layer, band
    beam = 1361*cos_zenith/bands
    do layer = 1, layers
      depth = humidity*layer/(layers**2*(cos_zenith + 0.05d0))
      do band = 1, bands
        beam(band) = beam(band)/(1 + depth*extinction(band)*(1 + 0.5d0*depth*extinction(band)))
      end do
    end do
    absorbed = 0.7d0*sum(beam)
  end function

  pure real(8) function longwave(temperature)
    real(8), intent(in) :: temperature
    longwave = 0.6d0*5.67d-8*temperature**4
  end function
end module

program moving_daylight
  use mpi
  use radiation
  implicit none
  integer, parameter :: meridians = 72, parallels = 36, steps_a_day = 48, steps = 1350
  real(8), parameter :: pi = acos(-1d0)
  real(8), allocatable :: longitude(:), temperature(:, :)
  real(8) :: mean, own_sum, cos_zenith, heating
  integer :: rank, ranks, error, own, step, i, j
  character(8) :: argument

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, argument)
  own = meridians/ranks
  if (argument == 'fix') then
    longitude = [(2*pi*(i*ranks + rank + 0.5d0)/meridians, i=0, own - 1)]
  else
    longitude = [(2*pi*(rank*own + i + 0.5d0)/meridians, i=0, own - 1)]
  end if
  extinction = [(0.02d0 + sin(0.37d0*i)**2, i=1, bands)]
  allocate (temperature(parallels, own), source=280d0)
  mean = 280
  do step = 1, steps
    do i = 1, own
      do j = 1, parallels
        cos_zenith = sin(pi*(j - 0.5d0)/parallels)*cos(longitude(i) - 2*pi*step/steps_a_day)
        heating = 3*(mean - temperature(j, i)) - longwave(temperature(j, i))
        if (cos_zenith > 0) heating = heating + shortwave(cos_zenith, temperature(j, i)/600)
        temperature(j, i) = temperature(j, i) + 1d-3*heating
      end do
    end do
    own_sum = sum(temperature)/(meridians*parallels)
    call MPI_Allreduce(own_sum, mean, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  if (rank == 0) print '(a, es16.8)', 'result', mean
  call MPI_Finalize(error)
end program
