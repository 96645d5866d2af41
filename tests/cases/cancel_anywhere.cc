// only: x86_64 glibc
// flags: -pthread
// calls: worker=40 cleaned=40
// Threads are cancelled at any instruction, in stubs and hooks too, and each must
// unwind as far as its destructor.
#include <pthread.h>
#include <unistd.h>

#include "case.h"

volatile long turns, cleanups;

extern "C" {
KEEP void cleaned() { cleanups = cleanups + 1; }
KEEP void turn() { turns = turns + 1; }
void (*volatile untraced_pointer)() = turn;

KEEP void spin()
{
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    for (;;)
        untraced_pointer();
}

KEEP void *worker(void *)
{
    struct Guard {
        __attribute__((always_inline)) ~Guard() { cleaned(); }
    } guard;
    spin();
    return nullptr;
}
}

int main()
{
    for (int i = 0; i < 40; i++) {
        pthread_t thread;
        turns = 0;
        pthread_create(&thread, nullptr, worker, nullptr);
        while (turns < 100)
            usleep(10);
        pthread_cancel(thread);
        pthread_join(thread, nullptr);
    }
    return cleanups != 40;
}
