/* Single-steps through every case, and takes a backtrace at each instruction of a stub. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

extern long (*const __start_cases[])(long), (*const __stop_cases[])(long);
void __register_frame(void *frames);

static char *stubs, *stubs_end;
static void *caller;
static int good, bad;

static void on_step(int signal, siginfo_t *info, void *context)
{
	char *at = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	void *frames[16];
	int found = 0;
	if (at < stubs || at >= stubs_end)
		return;
	for (int count = backtrace(frames, 16); count > 0; count--)
		found |= frames[count - 1] == caller;
	if (found)
		good++;
	else
		bad++;
}

__attribute__((noipa)) static void step_through(long (*function)(long), long number)
{
	caller = __builtin_return_address(0);
	__asm__ volatile("pushfq; orq $0x100, (%rsp); popfq");
	function(number);
	__asm__ volatile("pushfq; andq $~0x100, (%rsp); popfq");
}

int main(int count, char **arguments)
{
	struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
	char *header = (char *)atol(arguments[1]);
	stubs = (char *)atol(arguments[2]);
	stubs_end = (char *)atol(arguments[3]);
	__register_frame(header + 4 + *(int *)(header + 4));
	backtrace(&caller, 1);
	sigaction(SIGTRAP, &action, NULL);
	for (long (*const *function)(long) = __start_cases; function < __stop_cases; function++)
		for (long number = 0; number < 4; number++)
			step_through(*function, number);
	printf("%s, %d bad\n", good > 500 ? "many good" : "few good", bad);
	return 0;
}
