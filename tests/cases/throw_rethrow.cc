// calls: catcher=20 relay=20 holder=20 thrower=20 released=20 noticed=20 handled=20 after=1
// unwinds: relay=20 holder=20 thrower=20
// stack: main>catcher>relay>holder>released
// stack: main>catcher>relay>noticed
// stack: main>catcher>handled
// stack: main>after
// An exception passes a destructor, is rethrown, and closes only the frames it unwinds.
#include "case.h"

volatile int armed = 1, score;

extern "C" {
KEEP void released() { score = score + 1; }
KEEP void noticed() { score = score + 10; }
KEEP void handled(int n) { score = score + n; }
KEEP int after() { return score; }

struct Guard {
    __attribute__((always_inline)) ~Guard() { released(); }
};

KEEP void thrower(int n) { if (armed) throw n; }

KEEP void holder(int n)
{
    Guard guard;
    thrower(n);
    score = -1000;
}

KEEP void relay(int n)
{
    try {
        holder(n);
    } catch (...) {
        noticed();
        throw;
    }
}

KEEP void catcher(int n)
{
    try {
        relay(n);
    } catch (int thrown) {
        handled(thrown == n ? 100 : 0);
    }
}
}

int main()
{
    for (int n = 0; n < 20; n++)
        catcher(n);
    return after() != 20 * 111;
}
