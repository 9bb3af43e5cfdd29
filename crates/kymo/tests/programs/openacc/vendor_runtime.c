/* Plays an OpenACC runtime that fills in every field and raises every event, with NVHPC's device numbers. With an
 * argument it raises broken events too. */
#include <acc_prof.h>
#include <dlfcn.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { NVIDIA = 4, RADEON = 5, PAGE = 4096 };

static acc_prof_callback callbacks[acc_ev_last];
static acc_prof_info where = {.valid_bytes = sizeof where, .version = 201510, .device_type = NVIDIA, .device_number = 1,
                              .async = -2, .src_file = "/src/flow.f90", .func_name = "advect"};
static double grid[1000];

static void add(acc_event_t event, acc_prof_callback callback, acc_register_t mode) { callbacks[event] = callback; }

static void tell(acc_event_t event, acc_event_info detail) {
    where.event_type = detail.event_type = event;
    callbacks[event](&where, &detail, NULL);
}

static void tell_both(acc_event_t start, acc_event_info detail) { tell(start, detail), tell(start + 1, detail); }

static acc_event_info construct(acc_construct_t kind, int is_implicit) {
    return (acc_event_info){.other_event = {0, sizeof(acc_other_event_info), kind, is_implicit}};
}

static acc_event_info data(const char *name, size_t bytes, size_t address) {
    return (acc_event_info){.data_event = {.valid_bytes = sizeof(acc_data_event_info), .var_name = name, .bytes = bytes,
                                           .host_ptr = grid, .device_ptr = (void *)address}};
}

static void sound_events(void) {
    acc_event_info kernels = construct(acc_construct_kernels, 0), implicit = construct(acc_construct_kernels, 1);
    char name[16];
    tell_both(acc_ev_device_init_start, kernels);
    where.line_no = 12;
    for (int turn = 0; turn < 10; turn++) {
        tell(acc_ev_compute_construct_start, kernels);
        tell(acc_ev_enter_data_start, implicit);
        tell(acc_ev_alloc, data("grid", 8192, 0x7000));
        tell(acc_ev_create, data("grid", sizeof grid, 0x7000));
        tell_both(acc_ev_enqueue_upload_start, data("grid", sizeof grid, 0x7000));
        tell(acc_ev_enter_data_end, implicit);
        /* A name lasts only as long as its event. */
        strcpy(name, turn < 9 ? "advect_12_gpu" : "limit");
        acc_launch_event_info launch = {.valid_bytes = sizeof launch, .kernel_name = name, 80, 4, 128};
        tell_both(acc_ev_enqueue_launch_start, (acc_event_info){.launch_event = launch});
        tell_both(acc_ev_wait_start, implicit);
        tell(acc_ev_exit_data_start, implicit);
        tell_both(acc_ev_enqueue_download_start, data("grid", sizeof grid, 0x7000));
        tell(acc_ev_delete, data("grid", sizeof grid, 0x7000));
        tell(acc_ev_free, data("grid", -1, 0x7000));
        tell(acc_ev_exit_data_end, implicit);
        tell(acc_ev_compute_construct_end, kernels);
    }
    where.line_no = 30, where.device_type = RADEON;
    tell_both(acc_ev_update_start, construct(acc_construct_update, 0));
    tell_both(acc_ev_device_shutdown_start, kernels);
    tell(acc_ev_runtime_shutdown, kernels);
}

/* A copy of the first bytes of a struct, right before a page that faults. */
static void *cut(const void *whole, int bytes) {
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, PAGE, PROT_NONE);
    int *part = memcpy(pages + PAGE - bytes, whole, bytes);
    part[1] = bytes;
    return part;
}

static void broken_events(void) {
    acc_event_info upload = data(NULL, 64, 0);
    where.src_file = where.func_name = NULL, where.line_no = -1;
    tell_both(acc_ev_enqueue_upload_start, upload);
    for (int event = acc_ev_enqueue_upload_start; event <= acc_ev_enqueue_upload_end; event++) {
        where.event_type = event;
        callbacks[event](cut(&where, 16), cut(&upload, 24), NULL);
    }
    callbacks[acc_ev_alloc](NULL, NULL, NULL);
    tell(acc_ev_wait_end, upload), tell(acc_ev_compute_construct_end, upload);
    for (int turn = 0; turn < 3; turn++) tell(acc_ev_free, data(NULL, 8, 0x9000));
    for (int turn = 0; turn < 4; turn++) tell(acc_ev_update_start, upload);
}

int main(int argc, char **argv) {
    char *tools = strdup(getenv("ACC_PROFLIB"));
    for (char *tool = strtok(tools, ";"); tool; tool = strtok(NULL, ";")) {
        void (*enter)(acc_prof_reg, acc_prof_reg, void *) = dlsym(dlopen(tool, RTLD_NOW), "acc_register_library");
        enter(add, add, NULL);
    }
    argc > 1 ? broken_events() : sound_events();
}
