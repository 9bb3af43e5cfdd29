! An ensemble of river forecasts is nudged towards gauge readings. The ensemble's mean is found with one reduction for
! each reach of the river. The fix reduces all reaches at once.
!
! build: mpif90.mpich -g -O3 -march=native -ffast-math
! mpi: mpich
! ranks: 2
! kind: tiny_messages
! function: ensemble::mean_by_reach
module ensemble
  use mpi
  implicit none
  integer, parameter :: reaches = 2000, members = 16, substeps = 40
  real(8) :: depth(reaches, members), roughness(members), mean(reaches)
contains
  subroutine forecast(rain)
    real(8), intent(in) :: rain
    real(8) :: flow(0:reaches)
    integer :: member, substep
    flow(0) = 1
    do member = 1, members
      do substep = 1, substeps
        flow(1:) = depth(:, member)*sqrt(depth(:, member))/roughness(member)
        depth(:, member) = depth(:, member) + 0.1d0*(flow(:reaches - 1) - flow(1:) + rain)
      end do
    end do
  end subroutine

  subroutine mean_by_reach(ranks)
    integer, intent(in) :: ranks
    real(8) :: share
    integer :: reach, error
    do reach = 1, reaches
      share = sum(depth(reach, :))/(members*ranks)
      call MPI_Allreduce(share, mean(reach), 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    end do
  end subroutine

  subroutine mean_at_once(ranks)
    integer, intent(in) :: ranks
    real(8) :: shares(reaches)
    integer :: error
    shares = sum(depth, dim=2)/(members*ranks)
    call MPI_Allreduce(shares(1), mean(1), reaches, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end subroutine

  subroutine nudge(reading)
    real(8), intent(in) :: reading
    integer :: member
    do member = 1, members
      depth(:, member) = depth(:, member) + 0.02d0*(reading - mean)
    end do
  end subroutine
end module

program tiny_messages_ensemble
  use ensemble
  implicit none
  integer, parameter :: cycles = 750
  integer :: rank, ranks, error, hour, member
  character(8) :: argument

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, argument)
  roughness = [(1 + 0.01d0*(rank*members + member), member=1, members)]
  depth = 1
  do hour = 1, cycles
    call forecast(1d-3*(1 + sin(0.1d0*hour)))
    if (argument == 'fix') then
      call mean_at_once(ranks)
    else
      call mean_by_reach(ranks)
    end if
    call nudge(1.2d0 + 0.1d0*cos(0.05d0*hour))
  end do
  if (rank == 0) print '(a, es16.8)', 'result', sum(mean)/reaches
  call MPI_Finalize(error)
end program
