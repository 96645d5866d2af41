// Waits for an hour in the call that its argument names, or in poll until its input ends.
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct timespec hour = {3600, 0};
    int word = 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    printf("%d\n", getpid());
    fflush(stdout);
    if (argc > 1 && !strcmp(argv[1], "futex"))
        return syscall(SYS_futex, &word, FUTEX_WAIT, 0, &hour);
    if (argc > 1 && !strcmp(argv[1], "clock_nanosleep"))
        return nanosleep(&hour, NULL);
    // The number is loaded just before the instruction, as most C libraries do it.
    struct pollfd input = {0, POLLIN, 0};
    long ready;
    __asm__ volatile("mov $7, %%eax; syscall"
                     : "=&a"(ready) : "D"(&input), "S"(1), "d"(3600000) : "rcx", "r11", "memory");
    return ready != 1;
}
