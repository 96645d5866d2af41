// only: x86_64
// calls: child=2 in_child=60000 in_parent=60000
// processes: in_child=2 in_parent=1
// stack: child>in_child
// A clone child shares its parent's memory and runs at the same time. The second
// one has a thread pointer to memory that the hooks must not touch.
// Portable, but qemu-user refuses such a clone.
#define _GNU_SOURCE
#include <sched.h>
#include <sys/wait.h>

#include "case.h"

char stack[65536] __attribute__((aligned(16)));
long own_storage[2048];

KEEP void in_child(void) { NOT_LAST; }
KEEP void in_parent(void) { NOT_LAST; }

KEEP int child(void *unused)
{
    for (int i = 0; i < 30000; i++)
        in_child();
    return unused != 0;
}

int main(void)
{
    for (int round = 0; round < 2; round++) {
        int status, flags = CLONE_VM | SIGCHLD | (round ? CLONE_SETTLS : 0);
        pid_t pid = clone(child, stack + sizeof stack, flags, 0, 0, own_storage + 1024);
        for (int i = 0; i < 30000; i++)
            in_parent();
        if (pid < 0 || waitpid(pid, &status, 0) != pid || status)
            return 1;
    }
    for (int i = 0; i < 2048; i++)
        if (own_storage[i])
            return 2;
    return 0;
}
