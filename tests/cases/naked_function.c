// only: x86_64
// calls: target=5 after=5
// stack: main>after
// Naked functions and file-scope assembly leave by instructions the compiler did
// not write. They may go unrecorded, but must work and leave no frame open.
#include "case.h"

volatile int sum;

KEEP __attribute__((used)) int target(int n) { sum += 100; return n * 2; }

__attribute__((naked, noinline)) int naked_add(int a, int b)
{
    __asm__("lea (%rdi,%rsi), %eax\n\tret");
}

__attribute__((naked, noinline)) int naked_forward(int n)
{
    __asm__("inc %edi\n\tjmp target");
}

int handwritten(int n);
__asm__(".pushsection .text\n"
        "\t.globl handwritten\n"
        "\t.type handwritten, @function\n"
        "handwritten:\n"
        "\tlea -1(%rdi), %eax\n"
        "\tret\n"
        "\t.size handwritten, .-handwritten\n"
        "\t.popsection");

KEEP void after(void) { sum++; }

int main(void)
{
    for (int n = 0; n < 5; n++) {
        if (naked_add(n, 7) != n + 7 || naked_forward(n) != 2 * n + 2 || handwritten(n) != n - 1)
            return 1;
        after();
    }
    return sum != 505;
}
