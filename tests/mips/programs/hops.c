// Four threads compete for the CPUs, and move between them, while timer signals land in their hooks.
// Each prints its id, its count of signals, and the microseconds inside and around its call of `span`.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "case.h"

static __thread volatile int signals;

KEEP void first(void) { NOT_LAST; }
KEEP void second(void) { NOT_LAST; }
KEEP void third(void) { NOT_LAST; }

// A timer that repeats could leave a slow machine no time for anything else.
static void untraced_arm(void)
{
    static const struct itimerval soon = {.it_value = {.tv_usec = 300}};
    setitimer(ITIMER_REAL, &soon, 0);
}

KEEP void on_alarm(int number) { signals += number == SIGALRM; }

static double untraced_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static void untraced_hop(int turn)
{
    cpu_set_t next = {0};
    CPU_SET(turn % 2, &next);
    sched_setaffinity(0, sizeof next, &next);
}

KEEP double span(int turn)
{
    double began = untraced_now();
    for (int hops = 0; hops < 21; hops++) {
        untraced_hop(turn + hops);
        untraced_arm();
        for (int i = 0; i < 500; i++)
            first(), second(), third();
    }
    return untraced_now() - began;
}

static void untraced_mask(int how)
{
    sigset_t alarm = {0};
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(how, &alarm, 0);
}

static void *untraced_work(void *turn)
{
    untraced_mask(SIG_UNBLOCK);
    // With this, the entry of `span` is no thread's first event, so a hook stamps it.
    first(), second(), third();
    double began = untraced_now(), inside = span((long)turn), around = untraced_now() - began;
    untraced_mask(SIG_BLOCK);
    printf("%d %d %.3f %.3f\n", gettid(), signals, inside, around);
    return 0;
}

int main(void)
{
    pthread_t threads[4];
    signal(SIGALRM, on_alarm);
    untraced_mask(SIG_BLOCK);
    for (long i = 0; i < 4; i++)
        if (pthread_create(&threads[i], 0, untraced_work, (void *)i))
            return 1;
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], 0);
    return 0;
}
