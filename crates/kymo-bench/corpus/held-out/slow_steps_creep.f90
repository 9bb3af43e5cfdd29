! Creep in viscoelastic fibres under a shared load. Each step sums the whole history of strain again, so the steps grow
! longer. The memory fades exponentially, so the fix updates the sum from the last one.
!
! build: mpif90.openmpi -g -O3 -march=native -ffast-math
! mpi: openmpi
! ranks: 2
! kind: slow_steps
! function: fibres::sum_history
module fibres
  implicit none
  integer, parameter :: points = 4000, steps = 600, newton_iterations = 30
  real(8) :: strain(points), memory(points), modulus(points), fading(points)
  real(8) :: history(points, steps)
contains
  subroutine sum_history(step)
    integer, intent(in) :: step
    integer :: past
    memory = 0
    do past = 1, step
      memory = memory + (1 - fading)*exp(-(step - past)*(1/fading - 1))*history(:, past)
    end do
  end subroutine

  subroutine update_history(step)
    integer, intent(in) :: step
    memory = memory*exp(1 - 1/fading) + (1 - fading)*history(:, step)
  end subroutine

  subroutine balance_stress(load)
    real(8), intent(in) :: load
    real(8) :: growth
    integer :: iteration, p
    do iteration = 1, newton_iterations
      do p = 1, points
        growth = exp(strain(p))
        strain(p) = strain(p) - (modulus(p)*(growth - 1/growth) - 0.5d0*memory(p) - load)/(modulus(p)*(growth + 1/growth))
      end do
    end do
  end subroutine
end module

program slow_steps_creep
  use mpi
  use fibres
  implicit none
  real(8) :: own_sum, mean_strain
  integer :: rank, ranks, error, step, increment, p
  character(8) :: argument

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, argument)
  modulus = [(1 + 0.2d0*sin(real(rank*points + p, 8)), p=1, points)]
  fading = 0.99d0 + 0.005d0*modulus
  strain = 0
  memory = 0
  mean_strain = 0
  do step = 1, steps
    do increment = 1, 3
      call balance_stress((1 + 0.1d0*sin(0.03d0*(3*step + increment)))/(1 + mean_strain))
    end do
    history(:, step) = strain
    if (argument == 'fix') then
      call update_history(step)
    else
      call sum_history(step)
    end if
    own_sum = sum(strain)/(points*ranks)
    call MPI_Allreduce(own_sum, mean_strain, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  if (rank == 0) print '(a, es16.8)', 'result', mean_strain
  call MPI_Finalize(error)
end program
