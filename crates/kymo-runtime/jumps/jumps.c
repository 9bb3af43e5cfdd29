/* Gives the C library's names to wrappers that the runtime exports under a prefix. The build defines PREFIX, and NAMES
 * as a list with commas. A jump leaves no frame, and passes on any arguments. */

#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)

#ifdef __aarch64__
/* The hint is the landing pad `bti c`. Such a pad takes a jump only through x16 or x17. */
#define JUMP_TO(symbol) "hint #34\n adrp x16, :got:" symbol "\n ldr x16, [x16, :got_lo12:" symbol "]\n br x16\n"
#else
#define JUMP_TO(symbol) "jmp *" symbol "@GOTPCREL(%rip)\n"
#endif

__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".irp name, " TEXT(NAMES) "\n"
        ".globl \\name\n"
        ".type \\name, @function\n"
        "\\name:\n"
        ".cfi_startproc\n"
        JUMP_TO(TEXT(PREFIX) "\\name\\()")
        ".cfi_endproc\n"
        ".size \\name, . - \\name\n"
        ".endr\n"
        ".popsection");
