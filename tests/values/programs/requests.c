/* Serves many quick requests, and then one that is slow in the way that its argument names. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

enum { BYTES = 128 << 20, RIVALS = 4 };

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t started;
static char *from, *to, *fresh;
static volatile int done;

KEEP void step(void) {}

KEEP void compact_table(void)
{
    pthread_mutex_lock(&table_lock);
    sem_post(&started);
    usleep(200000);
    pthread_mutex_unlock(&table_lock);
    step();
}

KEEP void *compactor(void *unused)
{
    pthread_setname_np(pthread_self(), "compactor");
    compact_table();
    return unused;
}

KEEP void *rival(void *unused)
{
    sem_post(&started);
    while (!done) {
    }
    return unused;
}

KEEP void handle(const char *key, long count)
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    if (!strcmp(key, "sleep"))
        usleep(200000);
    if (!strcmp(key, "copy"))
        memcpy(to, from, count);
    if (!strcmp(key, "faults"))
        for (long at = 0; at < count; at += 4096)
            fresh[at] = 1;
    if (!strcmp(key, "rival"))
        for (volatile long i = 0; i < count / 4; i++) {
        }
    if (!strcmp(key, "busy")) {
        for (long i = 0; i < count / 64; i++)
            step();
        usleep(200000);
        /* Without this, the sleep would be a tail call, and not part of this one. */
        __asm__ volatile("");
    }
}

static char *memory(int flags)
{
    return mmap(0, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

int main(int argc, char **argv)
{
    const char *key = argv[argc - 1];
    pthread_t thread;
    sem_init(&started, 0, 0);
    if (!strcmp(key, "copy"))
        from = memory(MAP_POPULATE), to = memory(MAP_POPULATE);
    madvise(fresh = memory(0), BYTES, MADV_NOHUGEPAGE);
    for (int i = 0; i < 100; i++)
        handle("quick", i);
    if (!strcmp(key, "lock")) {
        pthread_create(&thread, 0, compactor, 0);
        sem_wait(&started);
    }
    if (!strcmp(key, "rival")) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
        for (int i = 0; i < RIVALS; i++) {
            pthread_create(&thread, 0, rival, 0);
            sem_wait(&started);
        }
    }
    handle(key, BYTES);
    done = 1;
    if (!strcmp(key, "lock"))
        pthread_join(thread, 0);
}
