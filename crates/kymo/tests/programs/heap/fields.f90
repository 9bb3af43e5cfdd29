! One ALLOCATE of four arrays holds more than another of one larger array.
program fields
  implicit none
  real(8), allocatable :: u(:), v(:), w(:), p(:), work(:), table(:, :)
  integer :: n

  n = 1000000 + command_argument_count()
  allocate (u(n), v(n), w(n), p(n)) ! [four fields]
  allocate (work(3*n/2)) ! [one array]
  call random_number(u)
  call random_number(v)
  call random_number(w)
  call random_number(p)
  call random_number(work)
  deallocate (u, v, w, p)
  table = spread(work(1:n/1000), 1, n/100000) ! [in the runtime]
  print *, size(table), sum(cshift(table, n/100000, 2)**2) > 0 ! [behind a jump]
end program
