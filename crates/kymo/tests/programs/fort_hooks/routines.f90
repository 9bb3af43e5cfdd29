! Calls the function and line hooks that a classic Flang compiler would insert into a file called model.f90.
program routines
  use, intrinsic :: iso_c_binding
  implicit none
  interface
    subroutine function_entry(line, lines, cline, func, file, funcl, filel) bind(c, name='__fort_prof_function_entry')
      import
      integer(c_int), value :: line, lines, cline, funcl, filel
      character(kind=c_char) :: func(*), file(*)
    end subroutine
    subroutine function_exit() bind(c, name='__fort_prof_function_exit')
    end subroutine
    subroutine line_entry(line) bind(c, name='__fort_prof_line_entry')
      import
      integer(c_int), value :: line
    end subroutine
    subroutine usleep(microseconds) bind(c)
      import
      integer(c_int), value :: microseconds
    end subroutine
  end interface
  ! No name ends with a NUL.
  character(len=*), parameter :: text = 'modelrelaxmodel.f90junk'
  integer :: step

  call function_entry(1, 9, 0, text, text(11:), 5, 9)
  call line_entry(2)
  do step = 1, 4
    call line_entry(3)
    call function_entry(20, 5, 3, text(6:), text(11:), 5, 9)
    call line_entry(21)
    call usleep(5000)
    call function_exit()
  end do
  call line_entry(4)
  call usleep(5000)
  call function_exit()
end program
