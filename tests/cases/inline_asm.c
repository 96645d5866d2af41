// only: x86_64
// calls: local_call=3 out_of_line=3 jumps_out=3 other_syntax=3 note=3
// unpatched: local_call out_of_line
// stack: main>local_call>note
// Returns, jumps, section changes and syntax switches inside inline assembly are
// not the function's own, and text that looks like assembly is only data.
#include <string.h>

#include "case.h"

const char *volatile lookalike = "\tret\n\tjmp\tnote # ; .cfi_endproc \"main:\"";
volatile int notes;

KEEP void note(void) { notes++; }

KEEP int local_call(int n)
{
    __asm__ volatile("lea -128(%%rsp), %%rsp\n\tcall 1f\n\tjmp 2f\n"
                     "1:\tadd $5, %0\n\tret\n"
                     "2:\tlea 128(%%rsp), %%rsp" : "+r"(n) : : "cc");
    note();
    return n;
}

KEEP int out_of_line(int n)
{
    __asm__ volatile("jmp 1f\n\t.pushsection .text.aside,\"ax\",@progbits\n"
                     "1:\tneg %0; jmp 2f\n\t.popsection\n2:" : "+r"(n) : : "cc");
    return n;
}

KEEP int jumps_out(int n)
{
    __asm__ goto("test %0, %0\n\tjz %l[zero]" : : "r"(n) : "cc" : zero);
    return 10;
zero:
    return 20;
}

KEEP int other_syntax(int n)
{
    __asm__ volatile(".intel_syntax noprefix\n\tlea eax, [rax+rax*2]\n\t.att_syntax" : "+a"(n));
    return n;
}

int main(void)
{
    for (int n = 0; n < 3; n++) {
        if (local_call(n) != n + 5 || out_of_line(n) != -n)
            return 1;
        if (jumps_out(n) != (n ? 10 : 20) || other_syntax(n) != 3 * n)
            return 2;
    }
    return strlen(lookalike) != 39 || notes != 3;
}
