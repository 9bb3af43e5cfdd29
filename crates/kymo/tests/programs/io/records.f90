program records
  implicit none
  real(8) :: field(50000) = 1
  integer :: line

  open(10, file='text', status='replace')
  write(10, '(i8)') (line, line = 1, 5000)
  close(10)
  open(11, file='binary', form='unformatted', status='replace')
  write(11) field
  close(11)
end program
