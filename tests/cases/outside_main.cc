// calls: earliest=1 at_exit=1 latest=1 stage=6
// stack: earliest>stage
// stack: main>stage
// stack: latest>stage
// Code that runs before and after main is seen too: the first and last priorities
// open to programs, a global object and an exit handler, in the right order.
#include <cstdlib>
#include <unistd.h>

#include "case.h"

volatile int reached, stages;

extern "C" {
KEEP void stage(int number)
{
    if (number != reached + 1)
        _exit(10 + number);
    reached = number;
}

KEEP __attribute__((constructor(101))) void earliest()
{
    stage(1);
    stages = stages + 1;
}

KEEP void at_exit()
{
    stage(4);
    stages = stages + 1;
}

KEEP __attribute__((destructor(101))) void latest()
{
    stage(6);
    if (stages != 2)
        _exit(2);
}
}

struct Global {
    Global() { stage(2); }
    ~Global() { stage(5); }
} global;

int main()
{
    stage(3);
    return std::atexit(at_exit) != 0;
}
