! Regions, marks and timers, as in kymo.h. Names lose their trailing blanks.
! The module holds only interfaces and constants, so a program needs its .mod file and libkymo.a, and no object.
module kymo
  use, intrinsic :: iso_c_binding, only: c_int, c_int64_t
  implicit none
  private :: c_int, c_int64_t

  integer(c_int), parameter :: KYMO_TIMER_CYCLE_NATIVE = 1
  integer(c_int), parameter :: KYMO_TIMER_CYCLE_SUPPORTED = 2
  integer(c_int), parameter :: KYMO_TIMER_USEC_NATIVE = 4
  integer(c_int), parameter :: KYMO_TIMER_USEC_SUPPORTED = 8

  interface
    subroutine kymo_region_begin(name)
      character(len=*), intent(in) :: name
    end subroutine

    subroutine kymo_region_end(name)
      character(len=*), intent(in) :: name
    end subroutine

    subroutine kymo_mark(label)
      character(len=*), intent(in) :: label
    end subroutine

    function kymo_timer_get_cycles() bind(c) result(cycles)
      import :: c_int64_t
      integer(c_int64_t) :: cycles
    end function

    function kymo_timer_get_usec() bind(c) result(microseconds)
      import :: c_int64_t
      integer(c_int64_t) :: microseconds
    end function

    function kymo_timer_get_freq() bind(c) result(hertz)
      import :: c_int64_t
      integer(c_int64_t) :: hertz
    end function

    function kymo_timer_flags() bind(c) result(flags)
      import :: c_int
      integer(c_int) :: flags
    end function
  end interface
end module
