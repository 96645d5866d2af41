/* Carries out orders, from its arguments or else from lines of input. Each is a
 * word and a number, like work=1000, and gets one line in answer. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <trtools.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile long caught[NSIG], spinning;

KEEP void work(void) {}
KEEP void other(void) {}
KEEP void spin(void) {}

KEEP void nap(long milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left)) {
    }
}

static void count_signal(int number) { caught[number]++; }

static void *keep_busy(void *unused)
{
    while (spinning)
        spin();
    return unused;
}

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Lasts until the high half of the cycle counter changes. Returns a number of
 * microseconds that it has certainly taken. */
KEEP long await_rollover(void)
{
    long began = now_us();
    for (unsigned high = __builtin_ia32_rdtsc() >> 32; __builtin_ia32_rdtsc() >> 32 == high;)
        usleep(1000);
    return now_us() - began - 1;
}

/* Overwrites the recording's memory with noise, as a wild pointer might. */
static long scribble(unsigned seed)
{
    char line[512];
    unsigned *start, *end;
    long found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "/SYSV") && sscanf(line, "%p-%p", (void **)&start, (void **)&end) == 2) {
            /* Odd seeds spare the first page, so that the recording goes on. */
            for (unsigned *word = start + seed % 2 * 1024; word < end; word++)
                *word = rand_r(&seed) % 3 ? *word : (unsigned)rand_r(&seed) << 1 >> rand_r(&seed) % 32;
            found++;
        }
    fclose(maps);
    return found;
}

static long obey(const char *word, long number)
{
    static pthread_t thread;
    static void *library;
    if (!strcmp(word, "work") || !strcmp(word, "other"))
        for (long i = 0; i < number; i++)
            *word == 'w' ? work() : other();
    else if (!strcmp(word, "nap"))
        nap(number);
    else if (!strcmp(word, "rollover"))
        return await_rollover();
    else if (!strcmp(word, "clock"))
        return now_us();
    else if (!strcmp(word, "pid"))
        return getpid();
    else if (!strcmp(word, "uid"))
        return geteuid();
    else if (!strcmp(word, "exit"))
        exit(number);
    else if (!strcmp(word, "raise"))
        raise(number);
    else if (!strcmp(word, "catch"))
        signal(number, count_signal);
    else if (!strcmp(word, "caught"))
        return caught[number];
    else if (!strcmp(word, "snapshot"))
        trtools_snapshot();
    else if (!strcmp(word, "pause"))
        trtools_pause();
    else if (!strcmp(word, "resume"))
        trtools_resume();
    else if (!strcmp(word, "close"))
        close(number);
    else if (!strcmp(word, "quit"))
        pthread_exit(0);
    else if (!strcmp(word, "scribble"))
        return scribble(number);
    else if (!strcmp(word, "spin"))
        (spinning = number) ? pthread_create(&thread, 0, keep_busy, 0) : pthread_join(thread, 0);
    else if (!strcmp(word, "daemon"))
        return daemon(1, 1);
    else if (!strcmp(word, "load"))
        return !!(library = dlopen("./libplugin.so", RTLD_NOW));
    else if (!strcmp(word, "plugin"))
        return ((long (*)(long))dlsym(library, "plugin"))(number);
    else
        abort();
    return number;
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
