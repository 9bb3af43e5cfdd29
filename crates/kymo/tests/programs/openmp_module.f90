! Two threads take turns under a lock, in a module's routine.
module solver
  use omp_lib
  implicit none
contains
  subroutine sweep(total)
    integer, intent(inout) :: total
    integer(omp_lock_kind) :: lock
    double precision :: start

    call omp_init_lock(lock)
    !$omp parallel num_threads(2) private(start)
    !$omp barrier
    call omp_set_lock(lock)
    start = omp_get_wtime()
    do while (omp_get_wtime() - start < 0.2d0)
    end do
    total = total + 1
    call omp_unset_lock(lock)
    !$omp end parallel
    call omp_destroy_lock(lock)
  end subroutine
end module

program sweeps
  use solver
  implicit none
  integer :: total = 0

  call sweep(total)
  print *, total
end program
