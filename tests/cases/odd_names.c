// calls: größe=1 a$b=1 ret=1 jmp=1 rep=1
// Names that look like instructions, or are not ASCII, are only names.
#include "case.h"

volatile int sum;

KEEP int größe(int n) { return sum += n; }
KEEP int a$b(int n) { return größe(n + 1); }
KEEP int ret(int n) { return a$b(n + 1); }
KEEP int jmp(int n) { return ret(n + 1); }
static KEEP int rep(int n) { return jmp(n + sum); }

int main(void) { return rep(1) != 4; }
