// One function is compressed code, as COMPRESSED says, between two that are not.
#include "case.h"

volatile NUMBER scale = 2;

KEEP NUMBER inner(NUMBER x) { return x * scale; }
KEEP __attribute__((COMPRESSED)) NUMBER compressed(NUMBER x) { return inner(x) + 1; }
int main(void) { return compressed(3) != 7; }
