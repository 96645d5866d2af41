// escape PLACE [MILLISECONDS]: three times, a handler on an alternate stack leaves by siglongjmp.
// The signal comes in `main` or in a `thread`. With -DFIBER, main has it come in a fiber.
// With -DLOCAL=BYTES, the alternate stack is a local array.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define NOT_LAST __asm__ volatile("")

sigjmp_buf recovery;
char spare[65536];

KEEP void bail(void) { siglongjmp(recovery, 1); }
KEEP void on_signal(int number) { bail(); NOT_LAST; }
KEEP void risky(void) { raise(SIGUSR1); NOT_LAST; }
KEEP void afterwards(void) { NOT_LAST; }

KEEP void guarded(void)
{
    if (!sigsetjmp(recovery, 1))
        risky();
    NOT_LAST;
}

KEEP void *run(void *unused)
{
#if LOCAL
    char spare[LOCAL];
#endif
    sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, 0);
    for (int i = 0; i < 3; i++) {
        guarded();
        afterwards();
    }
    return unused;
}

int main(int argc, char **argv)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
    pthread_t thread;
    if (!strcmp(argv[1], "thread"))
        return pthread_create(&thread, 0, run, 0) || pthread_join(thread, 0);
#if FIBER
    static ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = malloc(65536), .ss_size = 65536};
    fiber.uc_link = &home;
    makecontext(&fiber, (void (*)(void))run, 0);
    swapcontext(&home, &fiber);
#else
    run(0);
#endif
    // The flight recorder gets time to find any call that stays open.
    usleep(argc > 2 ? 1000 * atoi(argv[2]) : 0);
    return 0;
}
