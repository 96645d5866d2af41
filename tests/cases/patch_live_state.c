// only: x86_64
// patched: only
// calls: across_jump=6 across_branch=4 target=2
// The flags and the red zone are in use across a computed jump, a conditional tail call and
// a system call.
#include "case.h"

int across_jump(long n, long way), across_branch(int n), across_syscall(int n);

KEEP int target(void) { return 50; }

#define BEGIN(name) ".p2align 4; .globl " #name "; .type " #name ", @function; " #name ": .cfi_startproc\n"
#define END(name) "\n.cfi_endproc; .size " #name ", .-" #name "\n"

__asm__(".text\n"
        BEGIN(across_jump) "mov %rdi, -8(%rsp); mov %rdi, -128(%rsp); lea 1f(%rip), %rax; lea 2f(%rip), %rdx;"
                           "test %rsi, %rsi; cmovnz %rdx, %rax; cmp $1, %rdi; mov $0, %edi; jmp *%rax;"
                           "1: mov -8(%rsp), %rax; adc $1000, %eax; ret;"
                           "2: mov -128(%rsp), %rax; sbb $1000, %eax; ret" END(across_jump)
        BEGIN(across_branch) "mov $1000, %eax; mov %edi, -4(%rsp); cmp $2, %edi; jl target;"
                             "sete %al; add -4(%rsp), %eax; ret" END(across_branch)
        BEGIN(across_syscall) "mov %edi, -4(%rsp); cmp $1, %edi; mov $39, %eax; syscall;"
                              "mov -4(%rsp), %eax; adc $1000, %eax; ret" END(across_syscall)
        ".p2align 4");

int main(void)
{
    int wrong = 0;
    for (int n = 0; n < 3; n++)
        wrong |= across_jump(n, 0) != n + 1000 + !n || across_jump(n, 1) != n - 1000 - !n || across_syscall(n) != n + 1000 + !n;
    return wrong || across_branch(0) != 50 || across_branch(1) != 50 || across_branch(2) != 771 || across_branch(3) != 771;
}
