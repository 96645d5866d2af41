// flags: -pthread -lm
// calls: fail_with=40000 last_error=40000
// Entering and leaving functions changes neither errno nor the floating-point
// rounding mode and exception flags, on the main thread or a new one.
#include <errno.h>
#include <fenv.h>
#include <pthread.h>

#include "case.h"

volatile int failure;

KEEP void fail_with(int code) { *(volatile int *)&errno = code; }
KEEP int last_error(void) { return *(volatile int *)&errno; }

KEEP void *run(void *unused)
{
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    for (int code = 1000; code < 21000; code++) {
        fail_with(code);
        if (last_error() != code || errno != code)
            failure = 1;
    }
    if (fegetround() != FE_UPWARD || fetestexcept(FE_ALL_EXCEPT))
        failure = 2;
    return unused;
}

int main(void)
{
    pthread_t thread;
    if (errno != 0) /* C promises zero at startup. */
        return 3;
    run(0);
    if (pthread_create(&thread, 0, run, 0) || pthread_join(thread, 0))
        return 4;
    return failure;
}
