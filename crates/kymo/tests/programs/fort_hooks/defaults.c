/* The hooks as Flang's shared runtime has them: empty, for a profiler to replace. */
#include "hooks.h"

int __fort_prof_init(void) { return 0; }
void __fort_prof_term(void) {}
void __fort_prof_function_entry(int line, int lines, int cline, const char *func, const char *file, int funcl,
                                int filel) {}
void __fort_prof_function_exit(void) {}
void __fort_prof_line_entry(int line) {}
void __fort_prof_send(int cpu, long len) {}
void __fort_prof_send_done(int cpu) {}
void __fort_prof_recv(int cpu, long len) {}
void __fort_prof_recv_done(int cpu) {}
void __fort_prof_copy(long len) {}
void __fort_prof_copy_done(void) {}
void __fort_prof_asend(int cpu, long len, int reqn) {}
void __fort_prof_asend_done(int cpu) {}
void __fort_prof_arecv(int cpu, long len, int reqn) {}
void __fort_prof_arecv_done(int cpu) {}
void __fort_prof_await(int reqn) {}
void __fort_prof_await_done(int reqn) {}
