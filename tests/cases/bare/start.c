// Just enough of a C library to start a program on MIPS, for the targets that have none.
typedef void (*initialiser)(void);
extern initialiser __init_array_start[], __init_array_end[];
int main(void);
char **__environ;

__attribute__((used)) static void begin(long *stack)
{
    __environ = (char **)stack + stack[0] + 2;
    for (initialiser *next = __init_array_start; next < __init_array_end; next++)
        (*next)();
    register long status __asm__("$4") = main();
    register long exit __asm__("$2") = _MIPS_SIM == 1 ? 4001 : _MIPS_SIM == 2 ? 6058 : 5058;
    __asm__ volatile("syscall" : : "r"(exit), "r"(status));
}

#if __SIZEOF_POINTER__ == 8
#define ADD "daddu"
#else
#define ADD "addu"
#endif

__asm__(".pushsection .text\n.globl __start\n.set push\n.set noreorder\n"
        "__start: bal 1f\nmove $4, $sp\n.word begin - .\n"
        "1: lw $25, 0($31)\n" ADD " $25, $25, $31\n"
        "li $8, -32\n" ADD " $sp, $sp, $8\njr $25\nnop\n"
        ".set pop\n.popsection");
