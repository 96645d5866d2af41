// only: x86_64
// calls: nothing=30000
// A hook keeps every general register, on its fast path and its slow one. The
// callee is empty, so whatever changes was changed by a hook.
#include "case.h"

KEEP __attribute__((used)) void nothing(void) { NOT_LAST; }

#define EACH(do) do(rax, 1) do(rcx, 2) do(rdx, 3) do(rsi, 4) do(rdi, 5) do(r8, 6) do(r9, 7) \
    do(r10, 8) do(r11, 9) do(rbx, 10) do(r12, 11) do(r13, 12) do(r14, 13) do(r15, 14)
#define SET(name, n) "mov $-" #n ", %%" #name "\n\t"
#define CHECK(name, n) "cmp $-" #n ", %%" #name "\n\tjne 1f\n\t"
#define NAME(name, n) #name,

volatile int intact;

int main(void)
{
    for (int i = 0; i < 30000; i++)
        __asm__ volatile("lea -128(%%rsp), %%rsp\n\t" EACH(SET) "call nothing\n\t" EACH(CHECK)
                         "incl intact(%%rip)\n1:\tlea 128(%%rsp), %%rsp"
                         : : : EACH(NAME) "cc", "memory");
    return intact != 30000;
}
