! The same regions as regions.c's `nested`, with padded names.
program nested
  use kymo
  implicit none
  character(len=4000) :: padded = 'inner'
  integer(8) :: start, cycles
  integer :: step

  cycles = kymo_timer_get_cycles()
  call kymo_region_begin('outer')
  do step = 1, 3
    call kymo_region_begin(padded)
    start = kymo_timer_get_usec()
    do while (kymo_timer_get_usec() - start <= 10000)
    end do
    call kymo_region_end('inner')
  end do
  call kymo_mark('done  ')
  call kymo_region_end('outer ')
  cycles = kymo_timer_get_cycles() - cycles
  if (cycles < 0.029 * kymo_timer_get_freq()) error stop 'the counter is slow'
  if (iand(kymo_timer_flags(), KYMO_TIMER_USEC_SUPPORTED) == 0) error stop 'no microseconds'
end program
