! Regions, marks, counters and timers, as in kymo.h. Names lose their trailing blanks.
! The module holds only interfaces and constants, so a program needs its .mod file and libkymo.a, and no object.
module kymo
  use, intrinsic :: iso_c_binding, only: c_double, c_float, c_int, c_int32_t, c_int64_t, c_ptr
  implicit none
  private :: c_double, c_float, c_int, c_int32_t, c_int64_t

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

    function kymo_counter_new(name, unit) result(counter)
      import :: c_ptr
      character(len=*), intent(in) :: name, unit
      type(c_ptr) :: counter
    end function

    function kymo_capture_set(period_us, counters, backends) result(status)
      import :: c_int, c_int32_t
      integer(c_int32_t), intent(in) :: period_us
      character(len=*), intent(in) :: counters, backends
      integer(c_int) :: status
    end function

    function kymo_capture_get(period_us, counters, backends) result(status)
      import :: c_int, c_int32_t
      integer(c_int32_t), intent(inout) :: period_us
      character(len=*), intent(inout) :: counters, backends
      integer(c_int) :: status
    end function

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

  interface kymo_counter_add
    subroutine kymo_counter_add(counter, amount) bind(c)
      import :: c_ptr, c_int64_t
      type(c_ptr), value :: counter
      integer(c_int64_t), value :: amount
    end subroutine

    subroutine kymo_counter_add_int32(counter, amount) bind(c)
      import :: c_ptr, c_int32_t
      type(c_ptr), value :: counter
      integer(c_int32_t), value :: amount
    end subroutine
  end interface

  interface kymo_counter_set
    subroutine kymo_counter_set(counter, value) bind(c)
      import :: c_ptr, c_double
      type(c_ptr), value :: counter
      real(c_double), value :: value
    end subroutine

    subroutine kymo_counter_set_float(counter, value) bind(c)
      import :: c_ptr, c_float
      type(c_ptr), value :: counter
      real(c_float), value :: value
    end subroutine
  end interface
end module
