/* The program handles, blocks and ignores SIGTRAP itself. It calls work() 12 times. */
#include "check.h"
#include <pthread.h>
#include <signal.h>

static volatile sig_atomic_t traps;

PROBED void work(void) { KEEP(); }

static int is_blocked(void) {
  sigset_t mask;
  sigprocmask(SIG_BLOCK, 0, &mask);
  return sigismember(&mask, SIGTRAP);
}

static void work_with(int blocked, void (*handler)(int)) {
  struct sigaction action;
  work();
  sigaction(SIGTRAP, 0, &action);
  CHECK(is_blocked() == blocked && action.sa_handler == handler);
}

static void on_trap(int number) {
  work_with(1, on_trap);
  traps += number == SIGTRAP;
}

static void on_user(int number) { work_with(number == SIGUSR1, on_trap); }

/* While one thread is stopped at a probe, another may see SIGTRAP's default action. So the
   two take turns, and wait without calling anything. */
static _Atomic int is_threads_turn;

static void *in_thread(void *unused) {
  while (!is_threads_turn) continue;
  work_with(1, on_trap);
  is_threads_turn = 0;
  return unused;
}

int main(void) {
  sigset_t trap;
  sigemptyset(&trap);
  sigaddset(&trap, SIGTRAP);
  sigprocmask(SIG_BLOCK, &trap, 0);
  work_with(1, SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &trap, 0);

  sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_trap}, 0);
  __asm__ volatile("int3");
  work_with(0, on_trap);
  raise(SIGTRAP);
  CHECK(traps == 2);

  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_user, .sa_mask = trap}, 0);
  raise(SIGUSR1);
  work_with(0, on_trap);

  pthread_t thread;
  sigprocmask(SIG_BLOCK, &trap, 0);
  pthread_create(&thread, 0, in_thread, 0);
  is_threads_turn = 1;
  while (is_threads_turn) continue;
  pthread_join(thread, 0);
  raise(SIGTRAP);
  work_with(1, on_trap);
  work_with(1, on_trap);
  CHECK(traps == 2);
  sigprocmask(SIG_UNBLOCK, &trap, 0);
  CHECK(traps == 3);

  signal(SIGTRAP, SIG_IGN);
  work_with(0, SIG_IGN);
  raise(SIGTRAP);
  work_with(0, SIG_IGN);
  puts("ok");
}
