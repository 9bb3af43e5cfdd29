! Strands of heart muscle are paced, each with its own excitability. The threads share the strands, which are all as long.
!
! build: gfortran -g -O3 -march=native -ffast-math -fopenmp
! threads: 2
! kind: none
module tissue
  implicit none
  integer, parameter :: cells = 1024, strands = 128, substeps = 400
  real(8), parameter :: dt = 0.05d0
  real(8) :: voltage(0:cells + 1, strands), recovery(cells, strands)
contains
  subroutine advance_strand(strand_voltage, strand_recovery, threshold)
    real(8), intent(inout) :: strand_voltage(0:cells + 1), strand_recovery(cells)
    real(8), intent(in) :: threshold
    real(8) :: v(0:cells + 1), w(cells), current(cells)
    integer :: substep, i
    v = strand_voltage
    w = strand_recovery
    do substep = 1, substeps
      do i = 1, cells
        current(i) = v(i - 1) - 2*v(i) + v(i + 1) + v(i)*(1 - v(i))*(v(i) - threshold) - w(i) + 0.02d0
      end do
      do i = 1, cells
        w(i) = w(i) + dt*0.005d0*(v(i) - 2*w(i))
        v(i) = v(i) + dt*current(i)
      end do
    end do
    strand_voltage = v
    strand_recovery = w
  end subroutine
end module

program sound_heart_cells
  use tissue
  implicit none
  integer, parameter :: frames = 180
  real(8) :: signal
  integer :: frame, strand

  voltage = 0.01d0
  recovery = 0.01d0
  signal = 0
  do frame = 1, frames
    !$omp parallel do schedule(dynamic) reduction(+:signal)
    do strand = 1, strands
      if (mod(frame, 20) == 1) voltage(1:20, strand) = 1
      call advance_strand(voltage(:, strand), recovery(:, strand), 0.1d0 + 0.1d0*strand/strands)
      signal = signal + sum(voltage(:, strand))
    end do
  end do
  print '(a, es16.8)', 'result', signal/(frames*strands)
end program
