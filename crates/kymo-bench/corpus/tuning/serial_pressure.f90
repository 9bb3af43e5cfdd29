! Gas in a tube. The fluxes are computed by all threads, and the equation of state by one. The fix shares that too.
!
! build: gfortran -g -O3 -march=native -ffast-math -fopenmp
! threads: 2
! kind: serial
! function: gas::update_pressure
module gas
  implicit none
  integer, parameter :: cells = 40000, block = 1000, refinements = 40, substeps = 100
  real(8) :: density(cells), momentum(cells), pressure(cells)
contains
  subroutine update_pressure(first, last)
    integer, intent(in) :: first, last
    integer :: i, refinement
    pressure(first:last) = 1
    do refinement = 1, refinements
      do i = first, last
        pressure(i) = density(i)*sqrt(sqrt(pressure(i)))/(1 - 0.1d0*density(i))
      end do
    end do
  end subroutine

  subroutine apply_fluxes()
    integer :: i, substep
    !$omp parallel private(substep)
    do substep = 1, substeps
      !$omp do schedule(static)
      do i = 2, cells - 1
        momentum(i) = momentum(i)/(1 + 1d-5*momentum(i)**2) - 0.1d0/substeps*(pressure(i + 1) - pressure(i))
      end do
      !$omp end do nowait
    end do
    !$omp barrier
    !$omp do
    do i = 2, cells - 1
      density(i) = density(i) - 0.1d0*(momentum(i) - momentum(i - 1))
    end do
    !$omp end parallel
  end subroutine
end module

program serial_pressure
  use gas
  implicit none
  integer, parameter :: steps = 800
  integer :: step, i
  character(8) :: argument

  call get_command_argument(1, argument)
  do i = 1, cells
    density(i) = 1 + 0.1d0*sin(1d-3*i)
  end do
  momentum = 0
  do step = 1, steps
    if (argument == 'fix') then
      !$omp parallel do
      do i = 1, cells, block
        call update_pressure(i, i + block - 1)
      end do
    else
      call update_pressure(1, cells)
    end if
    call apply_fluxes()
  end do
  print '(a, es16.8)', 'result', sum(momentum**2)
end program
