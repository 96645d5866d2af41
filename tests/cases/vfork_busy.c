// flags: -pthread
// calls: spawn=60 in_child=12000 in_parent=60 busy=MANY(400000)
// processes: in_child=60 in_parent=1 busy=1
// stack: main>in_parent
// A vfork child has its parent's memory and thread pointer, and runs beside
// busy threads. Its calls are its own, and nobody's are lost.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

KEEP void in_child(void) { NOT_LAST; }
KEEP void in_parent(void) { NOT_LAST; }
KEEP void busy(void) { NOT_LAST; }

KEEP void *run(void *unused)
{
    for (int i = 0; i < MANY(200000); i++)
        busy();
    return unused;
}

KEEP int spawn(void)
{
    int status;
    pid_t child = vfork();
    if (child == 0) {
        for (int i = 0; i < 200; i++)
            in_child();
        _exit(9);
    }
    return waitpid(child, &status, 0) == child ? WEXITSTATUS(status) : -1;
}

int main(void)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], 0, run, 0);
    for (int i = 0; i < 60; i++) {
        if (spawn() != 9)
            return 1;
        in_parent();
    }
    return pthread_join(threads[0], 0) || pthread_join(threads[1], 0);
}
