// status: 139
// calls: work=100 outer=1 fault=1
// unwinds: main=1 outer=1 fault=1
// stack: main>outer>fault
// A crash still kills the program with its own signal, and the calls that led up
// to it, including the frames open at the time, are kept.
#include "case.h"

volatile int *volatile nowhere;
volatile int count;

KEEP void work(void) { count++; }
KEEP void fault(void) { *nowhere = 1; }

KEEP void outer(void)
{
    fault();
    count = 0;
}

int main(void)
{
    for (int i = 0; i < 100; i++)
        work();
    if (count == 100)
        outer();
    return 1;
}
