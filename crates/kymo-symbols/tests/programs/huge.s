/* A function that is too long to decode. */
    .text
    .globl huge
    .type huge, %function
huge:
    .zero 1100000
    .size huge, . - huge
    .section .note.GNU-stack, "", %progbits
