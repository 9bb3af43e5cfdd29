// What -finstrument-functions costs before any tool does anything.
void __cyg_profile_func_enter(void *function, void *call_site) {}
void __cyg_profile_func_exit(void *function, void *call_site) {}
