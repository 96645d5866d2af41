/* Ways out of a function that objtool must be able to follow. */
int other(int), another(int);
__attribute__((noreturn)) void panic(void);

int leaf(int a) { return a + 1; }
int tail(int a) { return a ? other(a) : another(a); }
int dies(int a) { if (a) panic(); return other(a) + 1; }

/* It has a table and a computed tail call. */
int chooses(int a, int (*f)(int))
{
	switch (a) {
	case 0: return other(1) + 2;
	case 1: return another(3) * 4;
	case 2: return other(5) - 6;
	case 3: return another(7) ^ 8;
	case 4: return other(9) | 10;
	default: return f(a);
	}
}

/* A static key lists its label in a table. */
int patched(int a, int (*f)(int))
{
	asm goto("jc %l0\n.pushsection keys, \"a\"\n.long %l0 - .\n.popsection" : : : : on);
	return f(a);
on:
	return other(a);
}

__attribute__((section(".noinstr.text"))) int untouched(int a) { return a + 2; }

#include "table.h"

/* Without unwind directives or clang's remarks, its jumps could be tail calls. */
int interprets(const unsigned char *code)
{
	static const void *const steps[] __attribute__((section(C_JUMP_TABLE_SECTION))) = {
		&&add, &&stop,
	};
	int sum = 0;
add:
	sum += other(sum);
	goto *steps[*code++];
stop:
	return sum;
}
