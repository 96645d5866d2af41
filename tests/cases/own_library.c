// flags: -fno-builtin
// calls: getpid=0 syscall=0 mmap=0 memcpy=0 getenv=0 clone=1 work=20000
// The program replaces parts of the C library, and the runtime calls none of them.
#include "case.h"

volatile int misused;

KEEP int getpid(void) { return misused = 1; }
KEEP long syscall(long number, ...) { return misused = number + 1; }
KEEP void *mmap(void *at) { misused = 1; return at; }
KEEP void *memcpy(void *to, const void *from, __SIZE_TYPE__ size) { misused = size + !from + 1; return to; }
KEEP char *getenv(const char *name) { misused = !name + 1; return 0; }
KEEP int clone(int a, int b, int c) { return a + b + c + misused; }
KEEP void work(void) { NOT_LAST; }

int main(void)
{
    for (int i = 0; i < 20000; i++)
        work();
    return clone(1, 2, 0x100) != 0x103;
}
