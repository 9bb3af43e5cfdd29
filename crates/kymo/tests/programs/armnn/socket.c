// socket hold|babble COMMAND...: uses Arm NN's socket as something that is not Arm NN would, and then runs the command.
//   hold     binds the name, which the command inherits, and never listens
//   babble   connects and sends megabytes of nonsense; fails if it is answered or cut off
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int babble(int connection) {
  static char nonsense[1 << 16];
  memset(nonsense, 0xa5, sizeof nonsense);
  for (int left = 64; left > 0; left--) {
    if (send(connection, nonsense, sizeof nonsense, MSG_NOSIGNAL) < 0) return -1;
  }
  shutdown(connection, SHUT_WR);
  return read(connection, nonsense, 1) == 0 ? 0 : -1;
}

int main(int count, char **words) {
  struct sockaddr_un name = {AF_UNIX, "\0gatord_namespace"};
  struct sockaddr *address = (struct sockaddr *)&name;
  int own = socket(AF_UNIX, SOCK_STREAM, 0);
  int failed = strcmp(words[1], "hold") == 0 ? bind(own, address, sizeof name)
                                             : connect(own, address, sizeof name) || babble(own);
  if (!failed && count == 2) return 0;
  if (!failed) execvp(words[2], words + 2);
  perror(words[1]);
  return 1;
}
