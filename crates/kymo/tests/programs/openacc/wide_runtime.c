/* Plays an OpenACC runtime whose type of device has 64 bits, as Cray's has. That moves the later fields, so numbers lie
 * where other runtimes have pointers to names. */
#include <acc_prof.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

struct wide_info {
    int event_type, valid_bytes, version;
    long device_type;
    int device_number, thread_id;
    long async, async_queue;
    const char *src_file, *func_name;
    int line_no, end_line_no, func_line_no, func_end_line_no;
};

static acc_prof_callback callbacks[acc_ev_last];

static void add(acc_event_t event, acc_prof_callback callback, acc_register_t mode) { callbacks[event] = callback; }

int main(void) {
    const char *tool = getenv("ACC_PROFLIB");
    if (tool) ((void (*)(acc_prof_reg, acc_prof_reg, void *))dlsym(dlopen(tool, RTLD_NOW), "acc_register_library"))(add, add, NULL);
    for (int event = acc_ev_compute_construct_start; event <= acc_ev_compute_construct_end; event++) {
        struct wide_info where = {event, sizeof where, 201711, .async = 5000, .async_queue = 5000, "flow.f90", "advect", 12};
        acc_event_info detail = {.other_event = {event, sizeof detail.other_event}};
        if (callbacks[event]) callbacks[event]((acc_prof_info *)&where, &detail, NULL);
    }
    puts("finished");
}
