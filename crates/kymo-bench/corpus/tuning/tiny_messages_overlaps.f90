! The overlaps of orbitals whose coefficients are spread over the ranks. Each element has a reduction of its own. The
! fix reduces the matrix at once.
!
! build: mpif90.mpich -g -O3 -march=native -ffast-math
! mpi: mpich
! ranks: 2
! kind: tiny_messages
! function: orbitals::sum_over_ranks
module orbitals
  use mpi
  implicit none
  integer, parameter :: bands = 48, waves = 2048
  real(8) :: psi(waves, bands), overlap(bands*bands)
contains
  subroutine local_overlaps()
    integer :: i, j
    do j = 1, bands
      do i = 1, bands
        overlap(i + bands*(j - 1)) = dot_product(psi(:, i), psi(:, j))
      end do
    end do
  end subroutine

  subroutine sum_over_ranks(batch)
    integer, intent(in) :: batch
    integer :: first, error
    do first = 1, size(overlap), batch
      call MPI_Allreduce(MPI_IN_PLACE, overlap(first), batch, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    end do
  end subroutine

  subroutine separate_neighbours()
    integer :: j
    do j = 2, bands
      psi(:, j) = psi(:, j) - 1d-5*overlap(j - 1 + bands*(j - 1))*psi(:, j - 1)
    end do
  end subroutine
end module

program tiny_messages_overlaps
  use orbitals
  implicit none
  integer, parameter :: iterations = 1000
  integer :: rank, error, iteration, g, j
  character(8) :: argument

  call get_command_argument(1, argument)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do concurrent(j=1:bands, g=1:waves)
    psi(g, j) = cos(1d-4*j*(g + rank*waves))
  end do
  do iteration = 1, iterations
    call local_overlaps()
    call sum_over_ranks(merge(size(overlap), 1, argument == 'fix'))
    call separate_neighbours()
  end do
  if (rank == 0) print '(a, es16.8)', 'result', sum(abs(overlap))
  call MPI_Finalize(error)
end program
