/* A manager that spawns workers, and those workers. Each says what it was given.
 *
 *   spawner COMMAND [KEY VALUE]...   two workers, with that info; a second COMMAND after "+" makes it spawn_multiple
 *   spawner COMMAND twice            two worlds of workers, side by side
 */
#include <libgen.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 2, LINE_BYTES = 1024 };

static void work(MPI_Comm parent, int argc, char **argv) {
  char line[LINE_BYTES], directory[512];
  int length = snprintf(line, sizeof line, "in %s:", basename(getcwd(directory, sizeof directory)));
  for (int word = 0; word < argc; word++) length += snprintf(line + length, sizeof line - length, " [%s]", argv[word]);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(line, LINE_BYTES, MPI_CHAR, 0, 0, parent);
  MPI_Comm_disconnect(&parent);
}

static void hear(MPI_Comm workers) {
  for (int worker = 0; worker < WORKERS; worker++) {
    char line[LINE_BYTES];
    MPI_Recv(line, LINE_BYTES, MPI_CHAR, worker, 0, workers, MPI_STATUS_IGNORE);
    puts(line);
  }
  MPI_Comm_disconnect(&workers);
}

static void manage(int argc, char **argv) {
  char *arguments[] = {"-o", "two words", "a=b", NULL};
  int codes[WORKERS], code, class;
  MPI_Comm workers, more = MPI_COMM_NULL;
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  if (argc == 4 && strcmp(argv[2], "+") == 0) {
    char *commands[] = {argv[1], argv[3]}, *none[] = {NULL}, **lists[] = {arguments, none};
    code = MPI_Comm_spawn_multiple(2, commands, lists, (int[]){1, 1}, (MPI_Info[]){info, MPI_INFO_NULL}, 0,
                                   MPI_COMM_SELF, &workers, codes);
  } else {
    for (int key = 2; key + 1 < argc; key += 2) MPI_Info_set(info, argv[key], argv[key + 1]);
    code = MPI_Comm_spawn(argv[1], arguments, WORKERS, info, 0, MPI_COMM_SELF, &workers, codes);
  }
  if (argc == 3) MPI_Comm_spawn(argv[1], MPI_ARGV_NULL, WORKERS, MPI_INFO_NULL, 0, MPI_COMM_SELF, &more, codes);
  int keys;
  MPI_Info_get_nkeys(info, &keys);
  MPI_Error_class(code, &class);
  printf("error class %d, %d keys\n", class, keys);
  fflush(stdout);
  if (code == MPI_SUCCESS) hear(workers);
  if (more != MPI_COMM_NULL) hear(more);
}

int main(int argc, char **argv) {
  MPI_Comm parent;
  MPI_Init(&argc, &argv);
  MPI_Comm_get_parent(&parent);
  if (parent == MPI_COMM_NULL) {
    manage(argc, argv);
  } else {
    work(parent, argc, argv);
  }
  MPI_Finalize();
}
