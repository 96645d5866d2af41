/* A process that is hard to stop safely: its threads compute, take signals, block, start threads
 * and fork, and it aborts if any result is wrong. It answers each line of its input. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define CHECK(fact) ((fact) ? (void)0 : (fprintf(stderr, "failed: %s\n", #fact), abort()))

static volatile long rounds, ticks;

KEEP void work(void) {}
KEEP long twice(long n) { return 2 * n; }
KEEP long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
KEEP int compare(const void *one, const void *other) { return *(const int *)one - *(const int *)other; }

KEEP void tick(int number)
{
    CHECK(twice(number) == 2 * SIGPROF);
    ticks++;
}

KEEP void *compute(void *unused)
{
    int numbers[32];
    char text[32];
    for (int i = 0; i < 32; i++)
        numbers[i] = i * 13 % 32;
    qsort(numbers, 32, sizeof *numbers, compare);
    snprintf(text, sizeof text, "%d %.2f", numbers[31], fibonacci(12) / 8.0);
    CHECK(!strcmp(text, "31 18.00"));
    return unused;
}

KEEP void *keep_computing(void *unused)
{
    for (;; rounds++) {
        for (int i = 0; i < 20; i++)
            compute(0);
        usleep(200);
    }
    return unused;
}

KEEP void *keep_spawning(void *unused)
{
    for (int status;; usleep(2000)) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, 0, compute, 0) && !pthread_join(thread, 0));
        pid_t child = fork();
        if (!child)
            _exit(fibonacci(10));
        while (waitpid(child, &status, 0) < 0)
            CHECK(errno == EINTR);
        CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 55);
    }
    return unused;
}

/* Merely stopping a thread makes this call fail. */
KEEP void *keep_waiting(void *unused)
{
    struct epoll_event event;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, 0);
    CHECK(epoll_wait(epoll_create1(0), &event, 1, -1) > 0);
    return unused;
}

int main(int argc, char **argv)
{
    void *(*tasks[])(void *) = {keep_computing, keep_computing, keep_spawning, keep_waiting};
    int count = argc > 1 ? atoi(argv[1]) : 4;
    pthread_t thread;
    char line[64];
    signal(SIGPROF, tick);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 500}, {0, 500}}, 0);
    for (int i = 0; i < count; i++)
        pthread_create(&thread, 0, tasks[i], 0);
    while (fgets(line, sizeof line, stdin)) {
        long answer = 0;
        if (!strcmp(line, "fork\n")) {
            while (!(answer = answer ? answer : fork()))
                for (;;)
                    compute(0), usleep(1000);
        } else if (!strcmp(line, "exec\n")) {
            setitimer(ITIMER_PROF, &(struct itimerval){0}, 0);
            puts("0");
            fflush(stdout);
            execv("/proc/self/exe", argv);
        } else if (!strcmp(line, "progress\n")) {
            for (long before = rounds; count && rounds < before + 2;)
                usleep(100);
        } else {
            for (; answer < atol(line); answer++)
                work();
        }
        printf("%ld\n", answer);
        fflush(stdout);
    }
    _exit(0);
}
