// calls: process=100 complain=10 record=95 after=1
// stack: main>process>complain
// stack: main>process>record
// stack: main>after
// At -O2 gcc moves the unlikely paths into process.cold. Jumping there is neither
// an exit nor an entry; one path jumps back and the other is a tail call.
#include "case.h"

volatile int complaints, recorded;

KEEP __attribute__((cold)) int complain(int n) { complaints += n; return -n; }
KEEP int record(int n) { return recorded += n; }

KEEP int process(int n)
{
    if (__builtin_expect(n % 20 == 3, 0))
        return complain(1);
    if (__builtin_expect(n % 20 == 7, 0)) {
        complain(100);
        n *= 2;
    }
    record(1);
    return n;
}

KEEP int after(void) { return complaints + recorded; }

int main(void)
{
    int sum = 0;
    for (int n = 0; n < 100; n++)
        sum += process(n);
    return after() != 505 + 95 || sum != 4950 - 215 - 5 + 235;
}
