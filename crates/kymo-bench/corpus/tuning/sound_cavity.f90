! Maxwell's equations in a square cavity, on one thread, with a probe that is logged now and then.
!
! build: gfortran -g -O3 -march=native
! kind: none
module maxwell
  implicit none
  integer, parameter :: side = 200
  real(8), parameter :: courant = 0.5d0
  real(8) :: ez(side, side), hx(side, side), hy(side, side)
contains
  subroutine update_magnetic()
    hx(:, :side - 1) = hx(:, :side - 1) - courant*(ez(:, 2:) - ez(:, :side - 1))
    hy(:side - 1, :) = hy(:side - 1, :) + courant*(ez(2:, :) - ez(:side - 1, :))
  end subroutine

  subroutine update_electric()
    integer :: i, j
    do j = 2, side - 1
      do i = 2, side - 1
        ez(i, j) = ez(i, j) + courant*(hy(i, j) - hy(i - 1, j) - hx(i, j) + hx(i, j - 1))
      end do
    end do
  end subroutine
end module

program sound_cavity
  use maxwell
  implicit none
  integer, parameter :: steps = 75000
  integer :: step, log, i, j

  do concurrent(j=1:side, i=1:side)
    ez(i, j) = 1/(1 + 0.01d0*((i - side/2)**2 + (j - side/4)**2))
  end do
  hx = 0
  hy = 0
  open (newunit=log, file='probe.log')
  do step = 1, steps
    call update_magnetic()
    call update_electric()
    if (mod(step, 500) == 0) write (log, *) step, ez(side/4, side/4)
  end do
  close (log)
  print '(a, es16.8)', 'result', sum(ez**2)
end program
