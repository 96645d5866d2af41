/* Keeps a short function hot. Each line of input is an order, and gets one line in answer. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <trtools.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

enum { HOT_CALLS = 20000 };

static sem_t inside, released;
static volatile long sink;

KEEP void leaf(void) { sink++; }
KEEP void later(void) { sink++; }

KEEP void parked(void)
{
    sem_post(&inside);
    sem_wait(&released);
    leaf();
    sink++;
}

KEEP void tiny(int parks)
{
    if (parks) {
        parked();
        later();
    }
    sink++;
}

KEEP void by_name(int parks) { tiny(parks); }

static void (*volatile pointer)(int) = tiny;
KEEP void by_pointer(int parks) { pointer(parks); }

/* It is short and hot too, and has a callee that is neither. */
KEEP void shell(int has_callee)
{
    if (has_callee)
        leaf();
    sink++;
}

KEEP void to_shell(void) { shell(1); }

static void (*volatile shell_pointer)(int) = shell;
KEEP void to_shell_by_pointer(void) { shell_pointer(1); }

static void (*in_library)(void);
static int (*is_enabled_in_library)(long);

KEEP void batch(void)
{
    for (int i = 0; i < HOT_CALLS; i++) {
        tiny(0);
        shell(0);
        if (in_library)
            in_library();
    }
    to_shell();
    to_shell_by_pointer();
    sink++;
}

KEEP void *sleeper(void *function)
{
    ((void (*)(int))function)(1);
    later();
    return 0;
}

static long obey(const char *word, long number)
{
    static pthread_t threads[3];
    if (!strcmp(word, "batches")) {
        for (long i = 0; i < number; i++)
            batch();
    } else if (!strcmp(word, "park")) {
        void (*ways[])(int) = {tiny, by_name, by_pointer};
        for (int i = 0; i < 3; i++) {
            pthread_create(&threads[i], 0, sleeper, (void *)ways[i]);
            sem_wait(&inside);
        }
    } else if (!strcmp(word, "release")) {
        for (int i = 0; i < 3; i++)
            sem_post(&released);
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], 0);
    } else if (!strcmp(word, "fork")) {
        /* The child takes the orders until it is told to exit. */
        if (fork())
            wait(0);
    } else if (!strcmp(word, "exec")) {
        execl("./hot", "hot", "answer", (char *)0);
    } else if (!strcmp(word, "exit")) {
        _exit(0);
    } else if (!strcmp(word, "load")) {
        void *library = dlopen("./libhot.so", RTLD_NOW);
        in_library = (void (*)(void))dlsym(library, "in_library");
        is_enabled_in_library = (int (*)(long))dlsym(library, "is_enabled");
    } else if (!strcmp(word, "snapshot")) {
        trtools_snapshot();
    } else if (!strcmp(word, "enabled")) {
        /* Whether the function with this ordinal has its bit set. */
        extern volatile unsigned char _trmask[] __attribute__((visibility("hidden")));
        return (_trmask[number / 8] >> number % 8 & 1) || (in_library && is_enabled_in_library(number));
    } else {
        abort();
    }
    return number;
}

int main(int argc, char **argv)
{
    (void)argv;
    char line[64];
    sem_init(&inside, 0, 0);
    sem_init(&released, 0, 0);
    setbuf(stdout, 0);
    if (argc > 1)
        puts("0");
    while (fgets(line, sizeof line, stdin)) {
        char *number = strchr(line, '=');
        line[strcspn(line, "=\n")] = 0;
        printf("%ld\n", obey(line, number ? atol(number + 1) : 0));
    }
    return 0;
}
