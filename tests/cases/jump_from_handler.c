// calls: on_alarm=300 recovered=300
// A timer's handler leaves by siglongjmp, often from inside a hook that it
// never returns to. Later events must not wait for that one.
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "case.h"

static const struct itimerval soon = {.it_value = {.tv_usec = 50}};
sigjmp_buf handler;
volatile int recoveries;

KEEP void on_alarm(int number) { siglongjmp(handler, number); }
KEEP void spin(void) { NOT_LAST; }
KEEP void recovered(void) { recoveries++; }

int main(void)
{
    struct sigaction action = {.sa_handler = on_alarm};
    sigaction(SIGALRM, &action, 0);
    if (sigsetjmp(handler, 1))
        recovered();
    if (recoveries == 300)
        return 0;
    setitimer(ITIMER_REAL, &soon, 0);
    for (;;)
        spin();
}
