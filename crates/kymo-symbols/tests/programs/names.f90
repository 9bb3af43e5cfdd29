! One procedure of each kind that Fortran compilers name differently.
module probe
  interface
    subroutine here(label) bind(c)
      character :: label(*)
    end subroutine
  end interface
end module

module solver
  use probe
  interface
    module subroutine refine()
    end subroutine
  end interface
  private :: smooth
contains
  subroutine smooth()
    call here("private" // char(0))
  end subroutine

  subroutine step()
    call smooth()
    call helper()
    !$omp parallel num_threads(1)
    call here("parallel" // char(0))
    !$omp end parallel
  contains
    subroutine helper()
      call here("contained" // char(0))
    end subroutine
  end subroutine
end module

submodule (solver) details
contains
  module subroutine refine()
    call here("submodule" // char(0))
  end subroutine
end submodule

subroutine legacy()
  use probe
  call here("external" // char(0))
end subroutine

program weather
  use solver
  call step()
  call refine()
  call legacy()
  call here("program" // char(0))
  !$omp parallel num_threads(1)
  call here("program_parallel" // char(0))
  !$omp end parallel
end program
