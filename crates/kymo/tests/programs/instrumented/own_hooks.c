/* A library with function hooks of its own, which keep the depth of the calls. */
static int entries, depth;

void __cyg_profile_func_enter(void *function, void *caller) { entries += function && caller, depth++; }
void __cyg_profile_func_exit(void *function, void *caller) { depth -= function && caller; }

int hooked_entries(void) { return entries; }
int hooked_depth(void) { return depth; }
