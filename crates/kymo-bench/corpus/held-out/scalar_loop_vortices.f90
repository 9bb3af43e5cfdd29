! A vortex sheet rolls up and stirs smoke. A check inside the loop over pairs of vortices can stop the program, which
! keeps that loop from being vectorised. The fix makes the check after the loop.
!
! build: gfortran -g -O3 -march=native -ffast-math
! kind: scalar_loop
! function: sheet::velocity_checking_pairs
module sheet
  implicit none
  integer, parameter :: vortices = 1200, tracers = 12000
  real(8), parameter :: core = 0.04d0, escaped = 1d6
  real(8) :: x(vortices), y(vortices), circulation(vortices), smoke_x(tracers), smoke_y(tracers)
contains
  subroutine velocity_checking_pairs(px, py, u, v)
    real(8), intent(in) :: px, py
    real(8), intent(out) :: u, v
    real(8) :: r2, swirl
    integer :: j
    u = 0
    v = 0
    do j = 1, vortices
      r2 = (px - x(j))**2 + (py - y(j))**2 + core
      if (r2 > escaped) error stop 'a vortex has escaped'
      swirl = circulation(j)/r2
      u = u - swirl*(py - y(j))
      v = v + swirl*(px - x(j))
    end do
  end subroutine

  subroutine velocity_checking_once(px, py, u, v)
    real(8), intent(in) :: px, py
    real(8), intent(out) :: u, v
    real(8) :: r2, swirl, farthest
    integer :: j
    u = 0
    v = 0
    farthest = 0
    do j = 1, vortices
      r2 = (px - x(j))**2 + (py - y(j))**2 + core
      farthest = max(farthest, r2)
      swirl = circulation(j)/r2
      u = u - swirl*(py - y(j))
      v = v + swirl*(px - x(j))
    end do
    if (farthest > escaped) error stop 'a vortex has escaped'
  end subroutine

  subroutine carry_smoke(dt)
    real(8), intent(in) :: dt
    real(8) :: u, v, swirl
    integer :: i, j
    do i = 1, tracers
      u = 0
      v = 0
      do j = 1, vortices
        swirl = circulation(j)/((smoke_x(i) - x(j))**2 + (smoke_y(i) - y(j))**2 + core)
        u = u - swirl*(smoke_y(i) - y(j))
        v = v + swirl*(smoke_x(i) - x(j))
      end do
      smoke_x(i) = smoke_x(i) + dt*u
      smoke_y(i) = smoke_y(i) + dt*v
    end do
  end subroutine
end module

program scalar_loop_vortices
  use sheet
  implicit none
  integer, parameter :: steps = 170
  real(8), parameter :: pi = acos(-1d0), dt = 0.5d0/steps
  real(8) :: u(vortices), v(vortices)
  integer :: step, i
  logical :: is_fixed
  character(8) :: argument

  call get_command_argument(1, argument)
  is_fixed = argument == 'fix'
  x = [(-cos(pi*(i - 0.5d0)/vortices), i=1, vortices)]
  y = 0
  smoke_x = [(2d0*i/tracers - 1, i=1, tracers)]
  smoke_y = 0.1d0
  circulation = x/vortices
  do step = 1, steps
    do i = 1, vortices
      if (is_fixed) then
        call velocity_checking_once(x(i), y(i), u(i), v(i))
      else
        call velocity_checking_pairs(x(i), y(i), u(i), v(i))
      end if
    end do
    call carry_smoke(dt)
    x = x + dt*u
    y = y + dt*v
  end do
  print '(a, es16.8)', 'result', sum(x**2 + y**2)/vortices + sum(smoke_y)/tracers
end program
