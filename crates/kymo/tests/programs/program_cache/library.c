int from_library(void) { return VALUE; }
