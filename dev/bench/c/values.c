/* values WHAT COUNT: calls a function with two integers, or one with a string, or wakes another thread. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#if __has_include(<trtools.h>)
#include <trtools.h>
#else
#define trtools_note(text) ((void)(text))
#endif

#define KEEP __attribute__((noipa))

KEEP int add(int a, int b) { return a + b; }

KEEP void look_up(const char *key) { (void)key; }

KEEP void remark(void) { trtools_note("cache miss"); }

static int there[2], back[2];

KEEP static void *echo(void *unused)
{
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) {
    }
    return unused;
}

/* On one CPU, each round is two context switches. */
KEEP static void volley(long rounds)
{
    pthread_t thread;
    if (pipe(there) || pipe(back) || pthread_create(&thread, 0, echo, 0))
        exit(1);
    for (char byte = 0; rounds-- && write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1;) {
    }
    close(there[1]);
    pthread_join(thread, 0);
}

int main(int argc, char **argv)
{
    long count = atol(argv[argc - 1]);
    if (!strcmp(argv[1], "integers"))
        for (long i = 0; i < count; i++)
            add(i, 7);
    else if (!strcmp(argv[1], "strings"))
        for (long i = 0; i < count; i++)
            look_up("user:1234567");
    else if (!strcmp(argv[1], "notes"))
        for (long i = 0; i < count; i++)
            remark();
    else
        volley(count / 2);
}
