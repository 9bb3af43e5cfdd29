"""Two ranks swap a buffer and an object."""

from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank
world.Sendrecv(bytes(100), other, recvbuf=bytearray(200), source=other)
assert world.sendrecv({"from": world.rank}, other) == {"from": other}
