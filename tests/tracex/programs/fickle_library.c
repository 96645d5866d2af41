/* A library to preload, which makes `rdtsc` fault and gives it the mock counter's value. The vDSO
 * gets the real one, so CLOCK_MONOTONIC stays right. With -DIN_VDSO it is the other way round, and
 * only in tracex: the counter then changes against tracex's clock, and programs run at full speed. */
#define _GNU_SOURCE
#include "fickle.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <ucontext.h>

#ifndef IN_VDSO
#define IN_VDSO 0
#endif

static struct counter *counter;
static unsigned long vdso;

static void emulate(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    unsigned char *code = (unsigned char *)registers[REG_RIP];
    if (info->si_code != SI_KERNEL)
        signal(number, SIG_DFL);
    /* In a restartable sequence, the kernel has moved the thread to where it starts again. */
    if (code[0] != 0x0f || (code[1] != 0x31 && code[1] != 0x01))
        return;
    unsigned cpu;
    unsigned long ticks = real_ticks(&cpu);
    if (((unsigned long)code - vdso < 0x4000) == IN_VDSO)
        ticks = mock_ticks(counter, ticks);
    registers[REG_RAX] = (unsigned)ticks;
    registers[REG_RDX] = ticks >> 32;
    if (code[1] == 0x01)
        registers[REG_RCX] = cpu;
    registers[REG_RIP] += code[1] == 0x01 ? 3 : 2;
}

/* A fault must find the handler, so its signal is never blocked. */
int pthread_sigmask(int how, const sigset_t *set, sigset_t *before)
{
    sigset_t allowed;
    if (set) {
        allowed = *set;
        sigdelset(&allowed, SIGSEGV);
    }
    return sigprocmask(how, set ? &allowed : 0, before) ? errno : 0;
}

/* A new program's loader reads the counter before there is a handler. */
static void stop_faulting(void)
{
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
}

__attribute__((constructor)) static void start_faulting(void)
{
    if (IN_VDSO && strcmp(program_invocation_short_name, "tracex"))
        return;
    counter = open_counter();
    vdso = getauxval(AT_SYSINFO_EHDR);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, 0);
    pthread_atfork(0, 0, stop_faulting);
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
}
