// flags: -pthread
// calls: brief=3000 work=6000
// threads: brief=3000
// stack: brief>work
// Thousands of threads come and go, on the same few stacks and thread pointers.
#include <pthread.h>

#include "case.h"

KEEP void work(void) { NOT_LAST; }
KEEP void *brief(void *unused) { work(); work(); return unused; }

int main(void)
{
    pthread_t threads[3];
    for (int round = 0; round < 1000; round++) {
        for (int i = 0; i < 3; i++)
            if (pthread_create(&threads[i], 0, brief, 0))
                return 1;
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], 0);
    }
    return 0;
}
