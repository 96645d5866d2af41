// calls: before=10 split=1 cloned=1 work=300 reap=2
// inherited: split=1
// stack: cloned>work
// stack: main>reap
// Calls made before a fork are counted once. One child returns through a frame it
// inherited; another comes from clone, which runs no fork handlers.
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

char child_stack[65536] __attribute__((aligned(16)));
volatile int count;

KEEP void before(void) { count += 2; }
KEEP void work(void) { count++; }

KEEP pid_t split(void)
{
    volatile pid_t child = fork();
    return child;
}

KEEP int cloned(void *unused)
{
    (void)unused;
    for (int i = 0; i < 100; i++)
        work();
    return count;
}

KEEP int reap(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int main(void)
{
    for (int i = 0; i < 10; i++)
        before();
    pid_t child = split();
    for (int i = 0; i < 100; i++)
        work();
    if (child == 0)
        exit(count);
    if (child < 0 || reap(child) != 120)
        return 1;
    child = clone(cloned, child_stack + sizeof child_stack, SIGCHLD, 0);
    return child < 0 || reap(child) != 220;
}
