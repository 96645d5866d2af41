/*
 * Does as each argument says, and prints the voluntary switches, involuntary switches and
 * faults that the kernel counted meanwhile. `wait` waits for a line, and `fork` goes on in a child.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile int done;

KEEP void tiny(void) {}

KEEP void nap(void)
{
    for (int i = 0; i < 5; i++)
        usleep(20000);
    tiny();
}

KEEP void touch(long pages)
{
    char *memory = mmap(0, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++)
        memory[page * 4096] = 1;
    munmap(memory, pages * 4096);
    tiny();
}

KEEP void *rival(void *unused)
{
    while (!done)
        tiny();
    return unused;
}

/* Runs until it has lost its CPU ten times. */
KEEP void compete(void)
{
    struct rusage before, now;
    getrusage(RUSAGE_THREAD, &before);
    do
        getrusage(RUSAGE_THREAD, &now);
    while (now.ru_nivcsw < before.ru_nivcsw + 10);
}

KEEP void flood(void)
{
    for (int i = 0; i < 1000000; i++)
        tiny();
}

KEEP void measured(const char *what)
{
    if (!strcmp(what, "nap"))
        nap();
    else if (!strcmp(what, "touch"))
        touch(1000);
    else if (!strcmp(what, "compete"))
        compete();
    else if (!strcmp(what, "flood"))
        flood();
    else if (!strcmp(what, "overflow")) {
        kill(getppid(), SIGSTOP);
        for (int i = 0; i < 100; i++)
            touch(1000);
        kill(getppid(), SIGCONT);
    }
    tiny();
}

KEEP void count(const char *what)
{
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    measured(what);
    getrusage(RUSAGE_THREAD, &after);
    printf("%ld %ld %ld\n", after.ru_nvcsw - before.ru_nvcsw, after.ru_nivcsw - before.ru_nivcsw,
           after.ru_minflt - before.ru_minflt);
    fflush(stdout);
}

KEEP void *obey(void *arguments)
{
    char line[80];
    for (char **what = arguments; *what; what++) {
        pthread_t other;
        int competes = !strcmp(*what, "compete");
        if (competes)
            pthread_create(&other, 0, rival, 0);
        if (!strcmp(*what, "fork") && fork())
            return wait(0), NULL;
        if (!strcmp(*what, "wait"))
            puts("ready"), fflush(stdout), fgets(line, sizeof line, stdin);
        else if (strcmp(*what, "fork"))
            count(*what);
        if ((done = competes))
            pthread_join(other, 0);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, 0, obey, argv + (argc > 0));
    pthread_join(thread, 0);
}
