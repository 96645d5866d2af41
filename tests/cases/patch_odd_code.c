// only: x86_64
// patched: only
// calls: main=1 after_all=1
// stack: main>after_all
// Hand-written code that is either patched rightly or left out: a tail that two functions share,
// data among instructions, a jump into an instruction, and a call that only finds its own address.
#include "case.h"

int left(int n), right(int n), with_data(long n), overlaps(int n);
long own_address(void);

#define BEGIN(name) ".p2align 4; .globl " #name "; .type " #name ", @function; " #name ":\n"
#define END(name) "\n.size " #name ", .-" #name "\n"

__asm__(".text\n"
        BEGIN(left) "push %rbx; lea 100(%rdi), %ebx; jmp .Lshared" END(left)
        BEGIN(right) "push %rbx; lea 200(%rdi), %ebx; .Lshared: mov %ebx, %eax; pop %rbx; ret" END(right)
        BEGIN(with_data) "lea 1f(%rip), %rax; movzbl (%rax,%rdi), %eax; ret; 1: .byte 0x90, 0xc3, 0x90, 0x90, 0xc3, 0x0f, 0x05, 0xc3" END(with_data)
        BEGIN(overlaps) "mov %edi, %eax; test %edi, %edi; jz 1f+1; 1: lock; incl -8(%rsp); ret" END(overlaps)
        BEGIN(own_address) "call 1f; 1: pop %rax; ret" END(own_address)
        ".p2align 4");

KEEP int after_all(volatile int wrong) { return wrong; }

int main(void)
{
    static const int data[] = {0x90, 0xc3, 0x90, 0x90, 0xc3, 0x0f, 0x05, 0xc3};
    int wrong = left(1) != 101 || right(2) != 202 || overlaps(0) != 0 || overlaps(4) != 4;
    for (long i = 0; i < 8; i++)
        wrong |= with_data(i) != data[i];
    wrong = after_all(wrong | (own_address() != (long)own_address + 5));
    NOT_LAST;
    return wrong;
}
