// Twice, leaves a call that lies far down the stack by jump.S.
#define KEEP __attribute__((noipa))

__attribute__((returns_twice)) int save(void **registers);
void restore(void **registers);
void *saved[8];

KEEP void doomed(void) { restore(saved); __asm__(""); }
KEEP void afterwards(void) {}

KEEP void wide(void)
{
    volatile char bytes[20000];
    bytes[0] = 0;
    doomed();
    bytes[0]++;
}

int main(void)
{
    for (volatile int round = 0; round < 2; round++) {
        if (!save(saved))
            wide();
        afterwards();
    }
}
