// calls: total=2000 format=1
// Variadic functions see their floating-point arguments. On x86_64 that depends
// on %al, the count of vector registers in use, reaching the prologue.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "case.h"

volatile int one = 1;

KEEP double total(int count, ...)
{
    va_list args;
    double sum = 0;
    va_start(args, count);
    while (count--)
        sum += va_arg(args, double);
    va_end(args);
    return sum * one;
}

KEEP void format(char *out, size_t size, const char *pattern, ...)
{
    va_list args;
    va_start(args, pattern);
    vsnprintf(out, size, pattern, args);
    va_end(args);
}

int main(void)
{
    char text[64];
    for (int i = 0; i < 1000; i++) {
        double x = i + 0.5;
        if (total(1, -x) != -x)
            return 1;
        if (total(10, x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9) != 10 * x + 45)
            return 2;
    }
    format(text, sizeof text, "%d %.2f %s %lld", 7, 1.25, "ok", 1LL << 40);
    return strcmp(text, "7 1.25 ok 1099511627776") ? 3 : 0;
}
