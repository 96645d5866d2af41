/* Two threads use CPU time in hot() and warm(), one with every signal blocked, while a third
   sleeps. Long reads must stay whole. With an argument, it stays in hot() until it is killed. */
#include "check.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void spend(long milliseconds) {
  struct timespec used = {0, 0};
  while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds) {
    for (volatile int i = 0; i < 500000; i++) {}
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  }
}

PROBED void hot(long milliseconds) { spend(milliseconds); }
PROBED void warm(void) { spend(100); }

static void *worker(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, 0);
  warm();
  return unused;
}

PROBED void *sleeper(void *unused) {
  pause();
  abort();
  return unused;
}

int main(int count, char **words) {
  static char buffer[4 << 20];
  pthread_t asleep, working;
  pthread_create(&asleep, 0, sleeper, 0);
  pthread_create(&working, 0, worker, 0);
  if (count > 1)
    puts(words[1]), fflush(stdout);
  hot(count > 1 ? 100000 : 200);
  pthread_join(working, 0);
  for (int i = 0, zeros = open("/dev/zero", O_RDONLY); i < 50; i++)
    CHECK(read(zeros, buffer, sizeof buffer) == sizeof buffer);
  puts("ok");
}
