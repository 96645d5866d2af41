// calls: work=MANY(300000)
// The program holds no descriptor or signal state of ours, and is still traced
// after it has closed its files, cleared its environment and lowered its limits.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

KEEP void work(void) { NOT_LAST; }

int main(void)
{
    static const struct rlimit nothing;
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, 0, &blocked);
    if (open("/dev/null", O_RDONLY) != 3 || !sigisemptyset(&blocked) || wait(0) != -1)
        return 1;
    for (int fd = 0; fd < 4; fd++)
        close(fd);
    if (clearenv() || chdir("/") || setrlimit(RLIMIT_NOFILE, &nothing) || setrlimit(RLIMIT_FSIZE, &nothing))
        return 2;
    for (int i = 0; i < MANY(300000); i++)
        work();
    return 0;
}
