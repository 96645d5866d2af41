// flags: -ffunction-sections -Wl,--gc-sections
// calls: original=3 fallback=2 shared_inline=4 counted=2
// stack: main>original
// One body reached under three names is entered once per call. Weak functions,
// COMDAT sections and C++ constructor aliases still link, with unused code dropped.
#include "case.h"

volatile int sum;

extern "C" {
KEEP void original(int n) noexcept { sum = sum + n; }
void second_name(int) noexcept __attribute__((alias("original")));
void weak_name(int) noexcept __attribute__((weak, alias("original")));

KEEP __attribute__((weak)) void fallback() { sum = sum + 10; }
void absent() __attribute__((weak));

KEEP inline void shared_inline() { sum = sum + 100; }
KEEP void counted(int n) { sum = sum + 1000 * n; }

KEEP void never_called() { sum = -1; }
}

template <int N> struct Scoped {
    KEEP Scoped() { counted(N); }
    KEEP ~Scoped() { counted(2 * N); }
};

int main()
{
    original(1);
    second_name(2);
    weak_name(4);
    if (absent)
        absent();
    for (int i = 0; i < 2; i++)
        fallback();
    for (int i = 0; i < 4; i++)
        shared_inline();
    {
        Scoped<1> scoped;
    }
    return sum != 3427;
}
