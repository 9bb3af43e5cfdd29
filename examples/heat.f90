! Heat spreading through a plate, with the collector API, regions and function hooks together.
!
!   gfortran -O2 -g -finstrument-functions $(kymo config --fflags) examples/heat.f90 -o heat $(kymo config --libs)
!   kymo run ./heat
!   kymo report --table regions
module plate
  implicit none
  integer, parameter :: n = 400
contains
  subroutine warm_edge(t)
    real(8), intent(out) :: t(n, n)
    t = 0
    t(1, :) = 100
  end subroutine

  pure real(8) function average(north, south, west, east)
    real(8), intent(in) :: north, south, west, east
    average = (north + south + west + east) / 4
  end function

  subroutine sweep(old, new)
    real(8), intent(in) :: old(n, n)
    real(8), intent(inout) :: new(n, n)
    integer :: i, j
    do j = 2, n - 1
      do i = 2, n - 1
        new(i, j) = average(old(i - 1, j), old(i + 1, j), old(i, j - 1), old(i, j + 1))
      end do
    end do
  end subroutine

  real(8) function change(old, new)
    real(8), intent(in) :: old(n, n), new(n, n)
    change = maxval(abs(new - old))
  end function
end module

program heat
  use kymo
  use plate
  implicit none
  include 'libfcollector.h'
  real(8), save :: a(n, n), b(n, n)
  real(8) :: last_change
  integer :: step

  ! The set-up is of no interest.
  call collector_pause()
  call warm_edge(a)
  call warm_edge(b)
  call collector_resume()

  call collector_sample('start')
  do step = 1, 100
    call kymo_region_begin('relax')
    call sweep(a, b)
    call sweep(b, a)
    call kymo_region_end('relax')

    call kymo_region_begin('check')
    last_change = change(a, b)
    call kymo_region_end('check')
  end do
  call collector_sample('solved')
  print '(a, f6.4)', 'last change: ', last_change
end program
