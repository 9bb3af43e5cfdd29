! One procedure with a second entry.
subroutine prepare(total)
  real(8) :: total
  total = 1
  return
entry advance(total)
  total = total + 1
end subroutine

program entries
  integer :: step
  real(8) :: total
  call prepare(total)
  do step = 1, 3
    call advance(total)
  end do
  print *, total
end program
