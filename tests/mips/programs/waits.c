// Each thread moves to a CPU of its own, if there is one, and naps there for a time that it measures.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "case.h"

cpu_set_t allowed;

KEEP void nap(void)
{
    usleep(20000);
    NOT_LAST;
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

KEEP void *visit(void *last)
{
    int cpu = last ? CPU_SETSIZE - 1 : 0;
    while (!CPU_ISSET(cpu, &allowed))
        cpu += last ? -1 : 1;
    cpu_set_t own = {0};
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
    double before = microseconds();
    nap();
    printf("%d %d %.3f\n", gettid(), cpu, microseconds() - before);
    return 0;
}

int main(void)
{
    pthread_t thread;
    sched_getaffinity(0, sizeof allowed, &allowed);
    return pthread_create(&thread, 0, visit, &thread) || visit(0) || pthread_join(thread, 0);
}
