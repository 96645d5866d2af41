#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

volatile int one = 1;

KEEP static int leaf(int n) { return n + one; }
KEEP int branch(int n) { return leaf(n) * leaf(one); }
KEEP void nap(void) { usleep(20000); }

int main(int argc, char **argv)
{
    char copy[4096];
    nap();
    memcpy(copy, argv[0], strlen(argv[0]) + argc);
    printf("%d %c\n", branch(2) + branch(3), *copy);
    return 0;
}
