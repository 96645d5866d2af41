/* pipe_loop ROUNDS: writes a byte to a pipe and reads it back; prints the nanoseconds taken. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	int ends[2];
	char byte = 0;
	if (argc != 2 || pipe(ends))
		return 2;
	long long start = now();
	for (long rounds = atol(argv[1]); rounds > 0; rounds--)
		if (write(ends[1], &byte, 1) != 1 || read(ends[0], &byte, 1) != 1)
			return 1;
	printf("%lld\n", now() - start);
	return 0;
}
