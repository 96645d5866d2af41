/* Runs until its input ends, for trpid to attach to. Busy threads call spin();
   each line of input calls serve() and is answered. */
#include "check.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t traps;
static atomic_long spins;

PROBED long spin(long n) { return n + (++spins > 0); }
PROBED size_t serve(const char *line) { return strlen(line) + (time(0) < 0); }

static void on_trap(int number) { traps += serve("") == 0 && number == SIGTRAP; }

static void *busy(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, 0);
  for (long n = 0;; n++)
    CHECK(spin(n) == n + 1);
  return unused;
}

int main(int count, char **words) {
  pthread_t thread;
  char line[100];
  struct epoll_event event = {.events = EPOLLIN};
  int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
  signal(SIGTRAP, on_trap);
  for (int i = count > 1 ? atoi(words[1]) : 0; i > 0; i--)
    pthread_create(&thread, 0, busy, 0);
  setvbuf(stdout, 0, _IOLBF, 0);
  puts("ready");
  /* Not EINTR either, which attaching and detaching would cause. */
  while (CHECK(epoll_wait(poller, &event, 1, -1) == 1), fgets(line, sizeof line, stdin)) {
    if (!strcmp(line, "trap\n"))
      raise(SIGTRAP);
    printf("%zu %d\n", serve(line), (int)traps);
  }
  puts("ok");
}
