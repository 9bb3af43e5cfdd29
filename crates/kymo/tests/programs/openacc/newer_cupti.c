/* A library of the program's that needs a function of CUPTI 12.9, which older ones of the same name lack. */
#include <stdio.h>

int cuptiGetVersion(unsigned *), cuptiActivityEnableDriverApi(unsigned, unsigned char);

int (*needed)(unsigned, unsigned char) = cuptiActivityEnableDriverApi;

void profile(void (*work)(void)) {
    unsigned version = 0;
    cuptiGetVersion(&version);
    printf("version %u\n", version);
    work();
}
