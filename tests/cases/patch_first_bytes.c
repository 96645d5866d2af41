// only: x86_64
// patched: only
// calls: count_down=3 pick=4 tiny=3 empty=3 first_half=2 second_half=2
// Branches and a jump table lead into the first bytes of functions, and some functions are
// shorter than a jump.
#include "case.h"

int count_down(int n), pick(long n), tiny(void), first_half(int n), second_half(int n);
void empty(void);

#define BEGIN(name) ".p2align 4; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc\n"
#define END(name) "\n.cfi_endproc; .size " #name ", .-" #name "\n"

__asm__(".text\n"
        BEGIN(count_down) "xor %eax, %eax; 1: add %edi, %eax; dec %edi; jg 1b; add $1000, %eax; ret" END(count_down)
        BEGIN(pick) "mov $5, %eax; 1: inc %eax; lea 3f(%rip), %rdx; movslq (%rdx,%rdi,4), %rcx; add %rdx, %rcx;"
                    "dec %rdi; jmp *%rcx; 2: add $1000, %eax; ret;"
                    ".pushsection .rodata; .p2align 2; 3: .long 2b-3b, 1b-3b, 1b-3b, 1b-3b; .popsection" END(pick)
        BEGIN(tiny) "push $7; pop %rax; ret" END(tiny)
        BEGIN(empty) "ret" END(empty)
        BEGIN(first_half) "lea 1000(%rdi), %edi; test %edi, %edi; jnz second_half; xor %eax, %eax; ret" END(first_half)
        BEGIN(second_half) "lea 1(%rdi), %eax; ret" END(second_half)
        ".p2align 4");

int main(void)
{
    int sum = 0;
    for (int i = 1; i <= 3; i++)
        sum += count_down(i) + tiny(), empty();
    for (long i = 0; i < 4; i++)
        sum += pick(i);
    return sum + first_half(1) + first_half(2) != 3031 + 4030 + 2005;
}
