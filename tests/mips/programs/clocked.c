// For a machine whose clock counts instructions. With no argument it prints the nanoseconds that a
// call of an empty function takes. With one it prints the microseconds inside two calls: a
// short one, and one that ends as the cycle counter comes round to where it began.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "case.h"

KEEP void nothing(void) { NOT_LAST; }

static double untraced_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static unsigned untraced_count(void)
{
    unsigned count;
    __asm__ volatile("rdhwr %0, $2" : "=r"(count));
    return count;
}

KEEP double brief(void)
{
    double began = untraced_now();
    usleep(1000);
    return untraced_now() - began;
}

KEEP double lap(void)
{
    double began = untraced_now();
    unsigned count = untraced_count();
    sleep(10);
    while (untraced_count() - count > 1 << 21)
        usleep(count - untraced_count() > 1 << 27 ? 100000 : 1000);
    return untraced_now() - began;
}

int main(int count, char **words)
{
    enum { CALLS = 50 };
    double least = 1e18;
    if (count > 1 && words[1]) {
        printf("%.3f\n", brief() / 1e3);
        printf("%.3f\n", lap() / 1e3);
        return 0;
    }
    // The quickest round is one with no interrupt, and no new buffer.
    for (int round = 0; round < 50; round++) {
        double began = untraced_now();
        for (int i = 0; i < CALLS; i++)
            nothing();
        double took = untraced_now() - began;
        least = took < least ? took : least;
    }
    printf("%.3f\n", least / CALLS);
    return 0;
}
