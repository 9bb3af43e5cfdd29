! Particles deposit their charge on a small grid with atomic updates. The fix gives each thread a grid of its own.
!
! build: gfortran -g -O3 -march=native -ffast-math -fopenmp
! threads: 2
! kind: lock_contention
! function: plasma::deposit_atomically
module plasma
  implicit none
  integer, parameter :: particles = 100000, cells = 8, substeps = 60
  real(8) :: position(particles), velocity(particles), charge(0:cells - 1)
contains
  subroutine push()
    integer :: p, substep
    !$omp parallel private(substep)
    do substep = 1, substeps
      !$omp do simd schedule(static)
      do p = 1, particles
        velocity(p) = velocity(p) - 1d-3*position(p)/sqrt(1 + position(p)**2)
        position(p) = position(p) + 1d-3*velocity(p)
      end do
      !$omp end do simd nowait
    end do
    !$omp end parallel
  end subroutine

  pure integer function cell_of(p)
    integer, intent(in) :: p
    cell_of = modulo(int(1000*abs(position(p))), cells)
  end function

  subroutine deposit_atomically()
    integer :: p, cell
    !$omp parallel do private(cell)
    do p = 1, particles
      cell = cell_of(p)
      !$omp atomic
      charge(cell) = charge(cell) + 1
    end do
  end subroutine

  subroutine deposit_privately()
    integer :: p, cell
    !$omp parallel do private(cell) reduction(+:charge)
    do p = 1, particles
      cell = cell_of(p)
      charge(cell) = charge(cell) + 1
    end do
  end subroutine
end module

program lock_atomic_deposit
  use plasma
  implicit none
  integer, parameter :: steps = 450
  integer :: step, p
  character(8) :: argument

  call get_command_argument(1, argument)
  position = [(sin(real(p, 8)), p=1, particles)]
  velocity = 0
  charge = 0
  do step = 1, steps
    call push()
    if (argument == 'fix') then
      call deposit_privately()
    else
      call deposit_atomically()
    end if
  end do
  print '(a, es16.8)', 'result', charge(0)
end program
