/* The shapes of function that trinsert tells apart. `seed` compiles each alone, by -DSHAPE=N. */

int other(int, ...), vfork(void);

#if SHAPE == 1
int tail(int n) { return n > 3 ? other(n, "a,b;#\"") : n; }
int alias(int) __attribute__((alias("tail")));
#elif SHAPE == 2
__attribute__((used)) static int pointer(int (*to)(int)) { return to(1); }
#elif SHAPE == 3
int table(int n)
{
	switch (n) {
	case 0: return other(1);
	case 1: return other(2, 3) + 1;
	case 2: return 9;
	case 3: return other(4) * 2;
	case 4: return other(5, 6, 7);
	}
	__builtin_trap();
}
#elif SHAPE == 4
int computed(int n)
{
	static void *const labels[] = {&&one, &&two};
	goto *labels[n];
one:	return other(1) + 1;
two:	return other(2);
}
#elif SHAPE == 5
__attribute__((cold, noreturn)) void fail(int);
int big(int n)
{
	char room[70000];
	if (other(n, room))
		fail(n);
	return vfork();
}
#elif SHAPE == 6
__attribute__((section(".text.own"), weak)) int inline_assembly(int n)
{
	__asm__ volatile("1: nop; nop /* 2: */\n.pushsection .data\n.long 1b\n.popsection");
	return other(n, __builtin_alloca(n)) + 1;
}
#endif
