// only: x86_64
// calls: in_child=20000 in_parent=20000
// processes: in_child=1 in_parent=1
// Here no call names clone, so none can be announced to the runtime.
// Portable, but qemu-user refuses such a clone.
#define _GNU_SOURCE
#include <sched.h>
#include <sys/wait.h>

#include "case.h"

char stack[65536] __attribute__((aligned(16)));
int (*volatile start)(int (*)(void *), void *, int, void *, ...) = clone;

KEEP void in_child(void) { NOT_LAST; }
KEEP void in_parent(void) { NOT_LAST; }

KEEP int child(void *unused)
{
    for (int i = 0; i < 20000; i++)
        in_child();
    return unused != 0;
}

int main(void)
{
    int status;
    pid_t pid = start(child, stack + sizeof stack, CLONE_VM | SIGCHLD, 0);
    for (int i = 0; i < 20000; i++)
        in_parent();
    return waitpid(pid, &status, 0) != pid || status;
}
