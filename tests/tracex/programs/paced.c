/* Calls of 1 ms among many tiny ones. For each it prints the least and the most that it
 * can have taken. With an argument, it stops its parent during every tenth. */
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static inline __attribute__((always_inline)) double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

KEEP void tiny(void) {}

KEEP double wait_a_while(void)
{
    double began = now_us(), took;
    while ((took = now_us() - began) < 1000) {
    }
    return took;
}

int main(int argc, char **argv)
{
    (void)argv;
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 20000; i++)
            tiny();
        int interrupts = argc > 1 && round % 10 == 5;
        if (interrupts)
            kill(getppid(), SIGSTOP);
        double before = now_us(), least = wait_a_while(), most = now_us() - before;
        if (interrupts)
            kill(getppid(), SIGCONT);
        printf("%.3f %.3f\n", least, most);
    }
}
