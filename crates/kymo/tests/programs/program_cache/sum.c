/* Prints the sum of four numbers, each from another input of its build. */
#include <from_header.h>
#include <stdio.h>

int from_library(void);

int main(void) { printf("%d\n", FROM_HEADER + from_library() + FROM_COMPILER + FROM_FLAG); }
