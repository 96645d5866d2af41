/* Threads, and a signal handler that interrupts them, make calls whose values can be checked. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <trtools.h>

#define KEEP __attribute__((noipa))

KEEP long sum(long a, long b) { return a + b; }

KEEP long spell(const char *text, long n)
{
    trtools_value(text, n);
    return n;
}

static void work(long n)
{
    char text[40] = "a-long-label-", *end = text + 13;
    for (long rest = n; rest; rest /= 10)
        *end++ = '0' + rest % 10;
    sum(n, 2 * n);
    if (n % 8 == 0)
        spell(text, n);
}

static void interrupt(int signal) { work(signal * 8); }

static void *loop(void *count)
{
    for (long n = 1; n <= (long)count; n++)
        work(n);
    return 0;
}

int main(int argc, char **argv)
{
    void *count = (void *)atol(argv[argc - 1]);
    signal(SIGALRM, interrupt);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], 0, loop, count);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], 0);
    signal(SIGALRM, SIG_IGN);
}
