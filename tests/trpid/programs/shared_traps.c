/* One thread takes 200 SIGTRAPs while two others, which block every signal, work. */
#include "check.h"
#include <pthread.h>
#include <signal.h>

static volatile sig_atomic_t from_kernel, from_self;

PROBED void work(void) { KEEP(); }

static void on_trap(int number, siginfo_t *info, void *context) {
  CHECK(number == SIGTRAP && context);
  from_kernel += info->si_code == SI_KERNEL;
  from_self += info->si_code == SI_TKILL;
}

static void *run(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, 0);
  for (;;)
    work();
  return unused;
}

int main(void) {
  pthread_t thread;
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, 0);
  pthread_create(&thread, 0, run, 0);
  pthread_create(&thread, 0, run, 0);
  for (int i = 0; i < 100; i++) {
    __asm__ volatile("int3");
    raise(SIGTRAP);
  }
  CHECK(from_kernel == 100 && from_self == 100);
  puts("ok");
}
