/* Makes calls that are slow in different ways. It takes orders like sleep=30, from its
 * arguments or else from lines of input, and answers each with a number. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <trtools.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define IS(order) (!strcmp(word, order))

static jmp_buf landing;
static volatile long calls;

KEEP void leaf(void) {}
KEEP void noise(void) {}
KEEP void last(void) {}

static void repeat(void (*function)(void), long count)
{
    while (count--)
        function();
}

/* Fills the ring several times over, slowly enough for tracex to keep up on a busy machine. */
static void crowd_from_a_child(void)
{
    if (!fork()) {
        for (int burst = 0; burst < 100; burst++) {
            repeat(noise, 5000);
            usleep(10000);
        }
        _exit(0);
    }
    wait(0);
}

/* Calls leaf on each of the CPUs in turn. */
static void *wander(void *rounds)
{
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    for (long round = 0; round < (long)rounds; round++)
        for (int cpu = 0; cpu < 64; cpu++)
            if (CPU_ISSET(cpu, &all)) {
                CPU_ZERO(&one);
                CPU_SET(cpu, &one);
                sched_setaffinity(0, sizeof one, &one);
                repeat(leaf, cpu ? 10 : 5000);
                __atomic_fetch_add(&calls, cpu ? 10 : 5000, __ATOMIC_RELAXED);
            }
    sched_setaffinity(0, sizeof all, &all);
    return 0;
}

KEEP void handle(const char *word, long number)
{
    repeat(leaf, 3);
    if (IS("busy"))
        repeat(leaf, number), usleep(300000);
    else if (IS("crowded"))
        crowd_from_a_child();
    else if (number)
        usleep(1000 * number);
    if (IS("thrown"))
        longjmp(landing, 1);
    if (IS("crash"))
        raise(SIGKILL);
    if (IS("pause"))
        trtools_pause();
    last();
    calls++;
}

KEEP void rest(long milliseconds)
{
    usleep(1000 * milliseconds);
    calls++;
}

static void (*volatile traced)(long) = rest;
static int (*volatile untraced)(useconds_t) = usleep;

KEEP void jump_to_traced(long milliseconds) { rest(milliseconds); }
KEEP void jump_to_traced_pointer(long milliseconds) { traced(milliseconds); }
KEEP void jump_to_libc(long milliseconds) { usleep(1000 * milliseconds); }
KEEP void jump_to_libc_pointer(long milliseconds) { untraced(1000 * milliseconds); }

static long sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static long obey(const char *word, long number)
{
    long slept = sleeps();
    pthread_t thread;
    if (IS("noise")) {
        repeat(noise, number);
    } else if (IS("quick")) {
        while (number--)
            handle(word, 0);
    } else if (IS("wander")) {
        pthread_create(&thread, 0, wander, (void *)number);
        wander((void *)number);
        pthread_join(thread, 0);
        return calls;
    } else if (IS("nap")) {
        usleep(1000 * number);
    } else if (IS("resume")) {
        trtools_resume();
    } else if (IS("jumps")) {
        jump_to_traced(number), jump_to_traced_pointer(number);
        jump_to_libc(number), jump_to_libc_pointer(number);
    } else if (!setjmp(landing)) {
        handle(word, number);
    } else {
        noise();
    }
    return sleeps() - slept;
}

static void answer(char *order)
{
    char *number = strchr(order, '=');
    order[strcspn(order, "=\n")] = 0;
    printf("%ld\n", obey(order, number ? atol(number + 1) : 0));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    char line[64];
    for (int i = 1; i < argc; i++)
        answer(argv[i]);
    while (argc == 1 && fgets(line, sizeof line, stdin))
        answer(line);
    return 0;
}
