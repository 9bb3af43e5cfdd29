! Procedures that gfortran writes: for ENTRY statements, and for a derived type.
module grids
  use iso_c_binding
  implicit none
  interface
    subroutine here(label) bind(c)
      import
      character(kind=c_char) :: label(*)
    end subroutine
  end interface
  type grid
    real, allocatable :: cells(:)
  end type
contains
  subroutine prepare()
    call here("prepare" // c_null_char)
  entry resume()
    call here("entry" // c_null_char)
  end subroutine

  subroutine make(any_grid)
    class(grid), allocatable :: any_grid
    allocate(any_grid)
  end subroutine
end module

use grids
call resume()
call here("program" // c_null_char)
end
