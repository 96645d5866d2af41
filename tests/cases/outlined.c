// flags: -mllvm -enable-machine-outliner=always -mno-red-zone
// only: x86_64 clang newest
// unpatched: fourth fifth sixth OUTLINED_FUNCTION_0 OUTLINED_FUNCTION_1 OUTLINED_FUNCTION_2
// calls: first=8 second=8 third=8 after=8
// stack: main>first
// stack: main>after
// The outliner moves what functions have in common into pieces that they call or jump to.
// One piece here ends with a comparison, on which its callers branch. Another is jumped to
// after a comparison, and begins by reading the flags.
#define KEEP __attribute__((noinline))

volatile int cells[8] = {3}, sum;
volatile int *volatile table = cells;

KEEP void after(int n) { sum += n; }

#define BRANCH(name, less, more) \
    KEEP void name(volatile int *to, int n) \
    { \
        to[1] = 11, to[2] = 22, to[3] = 33; \
        if (n < to[0]) \
            to[less] += less; \
        else \
            sum += more; \
    }

BRANCH(first, 5, 100)
BRANCH(second, 6, 1000)
BRANCH(third, 7, 10000)

#define CHOOSE(name, limit) \
    KEEP int name(volatile int *to, int n, int less, int more) \
    { \
        int chosen = n < limit ? less : more; \
        to[1] = chosen, to[2] = 44, to[3] = 55; \
        return to[1]; \
    }

CHOOSE(fourth, 2)
CHOOSE(fifth, 4)
CHOOSE(sixth, 6)

int main(void)
{
    for (volatile int n = 0; n < 8; n++) {
        first(table, n), second(table, n), third(table, n);
        after(fourth(table, n, 1, 0) + fifth(table, n, 1, 0) + sixth(table, n, 1, 0));
    }
    return sum != 5 * 11100 + 12 || cells[5] != 15 || cells[6] != 18 || cells[7] != 21;
}
