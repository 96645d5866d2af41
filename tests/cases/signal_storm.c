// calls: step=MANY(200000) on_alarm=500 tick=500 after=1
// stack: on_alarm>tick
// stack: main>after
// Timer signals land at arbitrary instructions, inside hooks too, and the handler
// makes calls of its own. It rearms a one-shot timer, so the counts are exact.
#include <signal.h>
#include <sys/time.h>

#include "case.h"

static const struct itimerval soon = {.it_value = {.tv_usec = 20}};
volatile sig_atomic_t ticks;
volatile unsigned one = 1;

KEEP void tick(void) { ticks++; }

KEEP void on_alarm(int number)
{
    (void)number;
    tick();
    if (ticks < 500)
        setitimer(ITIMER_REAL, &soon, 0);
}

KEEP unsigned step(unsigned sum, unsigned n) { return sum + n * one; }
KEEP int after(void) { return ticks; }

int main(void)
{
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
    unsigned sum = 0;
    if (sigaction(SIGALRM, &action, 0) || setitimer(ITIMER_REAL, &soon, 0))
        return 2;
    for (unsigned n = 0; n < MANY(200000); n++)
        sum = step(sum, n & 7);
    while (ticks < 500) {
    }
    return after() != 500 || sum != MANY(700000);
}
