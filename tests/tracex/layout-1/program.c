/* The source of program.s and program-mips.s. The test does not compile it. */
#define KEEP __attribute__((noipa))

int vfork(void);
void _exit(int status);

KEEP int leaf(int n) { return n + 1; }
KEEP int by_name(int n) { return leaf(n); }
KEEP int by_pointer(int (*function)(int), int n) { return function(n); }
KEEP int work(int n) { return by_name(n) + by_pointer(leaf, n); }

KEEP int spawn(void)
{
    int child = vfork();
    if (child == 0)
        _exit(leaf(-1));
    return child;
}
