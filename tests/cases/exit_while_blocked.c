// flags: -pthread
// status: 7
// calls: worker=3 work=30 park=3 quit=1
// unwinds: worker=3 park=3 main=1 quit=1
// stack: worker>park
// stack: main>quit
// The process ends by _exit, which runs no exit handlers, while three detached
// threads are blocked inside open frames. Nothing they did may be lost.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "case.h"

sem_t parked;
int count;
volatile int forever = 1;

KEEP void work(void) { __sync_fetch_and_add(&count, 1); }

KEEP void park(void)
{
    sem_post(&parked);
    while (forever)
        pause();
}

KEEP void *worker(void *unused)
{
    for (int i = 0; i < 10; i++)
        work();
    park();
    return unused;
}

KEEP void quit(void) { _exit(count == 30 ? 7 : 1); }

int main(void)
{
    sem_init(&parked, 0, 0);
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        if (pthread_create(&thread, 0, worker, 0) || pthread_detach(thread))
            return 2;
    }
    for (int i = 0; i < 3; i++)
        while (sem_wait(&parked)) {
        }
    quit();
    return 3;
}
