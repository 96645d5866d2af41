/* Waits inside a signal handler until it is given a line, for trpid to attach to.
   The handler is SIGTRAP's own, or SIGUSR1's with SIGTRAP or everything in its mask. */
#include "check.h"
#include <signal.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t handled;

PROBED void work(void) { KEEP(); }

static void on_signal(int number);

static void work_with(int blocked) {
  sigset_t mask;
  struct sigaction action;
  work();
  sigprocmask(SIG_BLOCK, 0, &mask);
  sigaction(SIGTRAP, 0, &action);
  CHECK(sigismember(&mask, SIGTRAP) == blocked && action.sa_handler == on_signal);
}

static void on_signal(int number) {
  char end;
  if (handled++ == 0)
    CHECK(number && write(1, "inside\n", 7) == 7 && read(0, &end, 1) == 1);
  work_with(1);
}

int main(int count, char **words) {
  CHECK(count == 2);
  struct sigaction action = {.sa_handler = on_signal};
  sigaction(SIGTRAP, &action, 0);
  sigaddset(&action.sa_mask, SIGTRAP);
  if (!strcmp(words[1], "all"))
    sigfillset(&action.sa_mask);
  sigaction(SIGUSR1, &action, 0);
  raise(strcmp(words[1], "own") ? SIGUSR1 : SIGTRAP);
  work_with(0);
  raise(SIGTRAP);
  CHECK(handled == 2);
  work_with(0);
  puts("ok");
}
