// flags: -pthread
// only: x86_64
// calls: work=7000
// processes: work=7
// Children by a raw system call, a fork from a thread, a grandchild,
// posix_spawn, system and popen are each traced as themselves.
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

extern char **environ;

KEEP void work(void) { NOT_LAST; }

KEEP void shift(void)
{
    for (int i = 0; i < 1000; i++)
        work();
    _exit(0);
}

KEEP int reap(pid_t child)
{
    int status = 1;
    if (child == 0)
        shift();
    waitpid(child, &status, 0);
    return status;
}

KEEP void *from_thread(void *unused) { return reap(fork()) ? &environ : unused; }

int main(int argc, char **argv)
{
    char command[4096], *words[] = {argv[0], "again", 0};
    void *failed;
    pthread_t thread;
    pid_t child;
    if (argc > 1)
        shift();
    snprintf(command, sizeof command, "%s again", argv[0]);
    if (reap(syscall(SYS_fork)) || posix_spawn(&child, argv[0], 0, 0, words, environ) || reap(child))
        return 1;
    if (pthread_create(&thread, 0, from_thread, 0) || pthread_join(thread, &failed) || failed)
        return 2;
    if ((child = fork()) == 0)
        _exit(reap(fork()));
    if (reap(child) || system(command) || pclose(popen(command, "r")))
        return 3;
    shift();
}
