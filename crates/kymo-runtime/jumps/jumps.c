/* Gives the C library's names to wrappers that the runtime exports under a prefix. The build defines PREFIX, and NAMES
 * as a list with commas. A jump leaves no frame, and passes on any arguments. */

#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)

__asm__(".pushsection .text\n"
        ".irp name, " TEXT(NAMES) "\n"
        ".globl \\name\n"
        ".type \\name, @function\n"
        "\\name:\n"
        ".cfi_startproc\n"
        "jmp *" TEXT(PREFIX) "\\name\\()@GOTPCREL(%rip)\n"
        ".cfi_endproc\n"
        ".size \\name, . - \\name\n"
        ".endr\n"
        ".popsection");
