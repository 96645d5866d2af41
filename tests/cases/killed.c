// status: 137
// calls: work=50001 fatal=1
// unwinds: main=1 fatal=1
// stack: main>fatal
// SIGKILL runs no code of the program's, and every event before it is kept.
#include <signal.h>

#include "case.h"

KEEP void work(void) { NOT_LAST; }
KEEP void fatal(void) { raise(SIGKILL); NOT_LAST; }

int main(void)
{
    for (int i = 0; i < 50001; i++)
        work();
    fatal();
    return 1;
}
