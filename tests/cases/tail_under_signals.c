// calls: first=MANY(150000) second=MANY(150000) third=MANY(150000) on_alarm=300
// tails:
// A signal that lands between a tail call and its callee doesn't part the two.
#include <signal.h>
#include <sys/time.h>

#include "case.h"

static const struct itimerval soon = {.it_value = {.tv_usec = 20}};
volatile sig_atomic_t ticks;

KEEP void on_alarm(int number)
{
    (void)number;
    if (++ticks < 300)
        setitimer(ITIMER_REAL, &soon, 0);
    NOT_LAST;
}

KEEP int third(int n) { NOT_LAST; return n + 1; }
int (*volatile pointer)(int) = third;
KEEP OPTIMISED int second(int n) { TAIL return pointer(n + 1); }
KEEP OPTIMISED int first(int n) { TAIL return second(n + 1); }

int main(void)
{
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
    int sum = first(0);
    if (sigaction(SIGALRM, &action, 0) || setitimer(ITIMER_REAL, &soon, 0))
        return 2;
    for (int i = 1; i < MANY(150000); i++)
        sum = first(sum);
    while (ticks < 300) {
    }
    return sum != MANY(450000);
}
