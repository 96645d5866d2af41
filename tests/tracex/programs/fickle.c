/* For each line of input, makes eight calls of 5 ms, and prints the least and the most that each can
 * have taken. A line `JUMP PERCENT` changes the mock counter during the fourth: it jumps by so many
 * ticks, or to 0 for `reset`, and goes on at that rate. With an argument, two threads make that many
 * tiny calls meanwhile. */
#include "fickle.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noipa))

/* How many microseconds to add before each entry and each exit. */
#ifndef PAUSE
#define PAUSE 0
#endif

static struct counter *counter;
static long tiny_calls;

INLINE double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

INLINE void change_counter(const char *order)
{
    char jump[32];
    unsigned cpu;
    unsigned long percent, real = real_ticks(&cpu);
    if (sscanf(order, "%31s %lu", jump, &percent) != 2)
        return;
    unsigned long value = strcmp(jump, "reset") ? mock_ticks(counter, real) + atol(jump) : 0;
    counter->stretches[counter->changes] = (struct stretch){real, value, percent};
    counter->changes++;
}

KEEP void tiny(void) {}

KEEP void *keep_busy(void *unused)
{
    for (long i = 0; i < tiny_calls; i++)
        tiny();
    return unused;
}

KEEP double wait_a_while(const char *order)
{
    double began = now_us();
    usleep(1000);
    change_counter(order);
    usleep(4000 + PAUSE);
    return now_us() - began;
}

int main(int argc, char **argv)
{
    counter = open_counter();
    tiny_calls = argc > 1 ? atol(argv[1]) : 0;
    for (char order[64]; fgets(order, sizeof order, stdin); fflush(stdout)) {
        pthread_t threads[2];
        for (int i = 0; i < 2 && tiny_calls; i++)
            pthread_create(&threads[i], 0, keep_busy, 0);
        for (int call = 0; call < 8; call++) {
            usleep(PAUSE);
            double before = now_us(), least = wait_a_while(call == 3 ? order : "");
            printf("%.3f %.3f ", least, now_us() - before);
        }
        for (int i = 0; i < 2 && tiny_calls; i++)
            pthread_join(threads[i], 0);
        puts("");
    }
}
