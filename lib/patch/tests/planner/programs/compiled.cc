// What compilers make of switches, computed gotos, exceptions, cold paths and ifuncs.
#include <cstdio>
#include <stdexcept>

#define KEPT extern "C" __attribute__((noinline))

static volatile int sink;

KEPT int choose(int number)
{
	switch (number) {
	case 0: return sink + 3;
	case 1: sink = 8; return 4;
	case 2: sink += 2; [[fallthrough]];
	case 3: return sink * 5;
	case 4: return puts("four");
	case 5: return sink ^ 77;
	default: return -1;
	}
}

KEPT int interpret(const char *program)
{
	static void *const steps[] = {&&stop, &&add, &&twice};
	int value = 1;
	goto *steps[*program++ - '0'];
add:	value += sink;
	goto *steps[*program++ - '0'];
twice:	value *= 2;
	goto *steps[*program++ - '0'];
stop:	return value + sink;
}

KEPT int reserve(int number)
{
	volatile char buffer[1000];
	buffer[number] = 1;
	return choose(number) + buffer[number];
}

KEPT void fail(int number)
{
	if (number % 2)
		throw std::runtime_error("odd");
}

KEPT int catcher(int number)
{
	try {
		fail(number);
	} catch (const std::exception &error) {
		return *error.what();
	}
	return 0;
}

static int fast(int number) { return number + sink + 1000; }
static int slow(int number) { return number - sink + 2000; }
extern "C" int (*pick())(int) { return sink ? slow : fast; }
extern "C" int picked(int) __attribute__((ifunc("pick")));

int main(int count, char **)
{
	for (int number = 0; number < 7; number++)
		printf("%d %d %d\n", reserve(number), interpret("12120"), picked(number));
	for (int number = 0; number < 4 * (count - 1); number++)
		printf("%d\n", catcher(number));
}
