#ifdef __cplusplus
extern "C"
#endif
void here(const char *label);
