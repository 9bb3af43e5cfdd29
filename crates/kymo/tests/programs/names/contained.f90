! Two contained procedures of one name, whose symbols differ only in a number.
subroutine north()
  call step()
contains
  subroutine step()
    real(8), volatile :: x = 1
    do i = 1, 20000000
      x = x * 0.99d0 + 1
    end do
  end subroutine
end subroutine

subroutine south()
  call step()
contains
  subroutine step()
    real(8), volatile :: x = 1
    do i = 1, 20000000
      x = x * 0.98d0 + 1
    end do
  end subroutine
end subroutine

program poles
  call north()
  call south()
end program
