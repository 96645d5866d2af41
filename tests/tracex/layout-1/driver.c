/* Calls the frozen functions as its arguments, or else its lines of input, tell it to.
 * An order is a word and a number, like work=1000, and is answered with "done". */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4 };

int leaf(int n), work(int n), spawn(void);
void _trpause(void), _trresume(void), _trsnapshot(void);

static void check(int holds)
{
    if (!holds)
        abort();
}

static void *repeat(void *times)
{
    for (int i = 0; i < *(int *)times; i++)
        check(work(i) == 2 * i + 2);
    return 0;
}

static void reap(int child)
{
    int status;
    check(waitpid(child, &status, 0) == child && status == 0);
}

static void obey(const char *word, int times)
{
    if (!strcmp(word, "work")) {
        repeat(&times);
    } else if (!strcmp(word, "threads")) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            check(pthread_create(&threads[i], 0, repeat, &times) == 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], 0);
    } else if (!strcmp(word, "fork")) {
        int child = fork();
        repeat(&times);
        if (child == 0)
            _exit(0);
        reap(child);
    } else if (!strcmp(word, "vfork")) {
        reap(spawn());
    } else if (!strcmp(word, "library")) {
        void *handle = dlopen("./library.so", RTLD_NOW);
        check(handle != 0);
        int (*library)(int (*)(int)) = dlsym(handle, "library");
        check(library(leaf) == 2);
        dlclose(handle);
    } else if (!strcmp(word, "pause")) {
        _trpause();
    } else if (!strcmp(word, "resume")) {
        _trresume();
    } else {
        check(!strcmp(word, "snapshot"));
        _trsnapshot();
    }
}

static void answer(char *order)
{
    char *number = strchr(order, '=');
    order[strcspn(order, "=\n")] = 0;
    obey(order, number ? atoi(number + 1) : 0);
    puts("done");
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
