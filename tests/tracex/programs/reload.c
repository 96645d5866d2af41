/* Loads and unloads a library again and again, while another thread calls into it. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t go, done;
static long (*plugin)(long);

__attribute__((noipa)) long helper(long n) { return n; }

static void *visit(void *unused)
{
    for (;;) {
        sem_wait(&go);
        plugin(1);
        sem_post(&done);
    }
    return unused;
}

static int mappings(void)
{
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    fclose(maps);
    return lines;
}

int main(void)
{
    pthread_t thread;
    int settled = 0;
    clearenv();
    pthread_create(&thread, 0, visit, 0);
    for (int round = 0; round < 200; round++) {
        void *library = dlopen("./libplugin.so", RTLD_NOW);
        if (!library)
            return puts(dlerror());
        plugin = dlsym(library, "plugin");
        sem_post(&go);
        sem_wait(&done);
        ((long (*)(long (*)(long), long))dlsym(library, "plugin_calls_back"))(helper, round);
        dlclose(library);
        /* Giving up the CPU makes the kernel read any restartable sequence that was left set. */
        usleep(50);
        if (round == 10)
            settled = mappings();
    }
    return mappings() > settled + 2;
}
