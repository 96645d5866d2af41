// only: fpu
// calls: doubles=20000 mixed=20000
// Every integer, floating-point and stack argument arrives intact, often enough
// that a hook's slow path (a full buffer) is taken with arguments in flight.
#include "case.h"

volatile int one = 1;

KEEP double doubles(double a, double b, double c, double d, double e,
                    double f, double g, double h, double on_stack)
{
    return (a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * on_stack) * one;
}

KEEP float mixed(int a, float b, long long c, double d, int e, int f, int g, int h, int on_stack)
{
    return (a + 2 * b + 3 * (int)(c >> 32) + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * on_stack) * one;
}

int main(void)
{
    for (int i = 0; i < 20000; i++) {
        int n = i * one;
        double x = n + 0.5;
        if (doubles(x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8) != 45 * x + 240)
            return 1;
        long long high = (long long)(n + 2) << 32;
        if (mixed(n, n + 1, high, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8) != 45 * n + 240)
            return 2;
    }
    return 0;
}
