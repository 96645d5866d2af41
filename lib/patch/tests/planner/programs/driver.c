#include <stdio.h>

extern long (*const __start_cases[])(long), (*const __stop_cases[])(long);

int main(void)
{
	for (long (*const *function)(long) = __start_cases; function < __stop_cases; function++)
		for (long number = 0; number < 4; number++)
			printf("%d%c", (int)(*function)(number), number < 3 ? ' ' : '\n');
	return 0;
}
