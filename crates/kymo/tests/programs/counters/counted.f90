! Counters and their capture, with padded names and each kind of argument.
program counted
  use kymo
  implicit none
  type(c_ptr) :: steps, residual
  character(len=40) :: counters, backends
  integer :: period

  if (kymo_capture_set(2000, 'steps, residual  ', 'user ') /= 0) error stop 'refused'
  if (kymo_capture_get(period, counters, backends) /= 0) error stop 'no room'
  if (period /= 2000 .or. counters /= 'steps,residual' .or. backends /= 'user') error stop 'changed'
  steps = kymo_counter_new('steps   ', 'cells ')
  residual = kymo_counter_new('residual', '')
  call kymo_counter_add(steps, 1)
  call kymo_counter_add(steps, 3999999_8)
  call kymo_counter_set(residual, 1.0)
  call kymo_counter_set(residual, 0.25d0)
end program
