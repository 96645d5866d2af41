/* 16 threads call work() 500 times each, while signals rain on them. */
#include "check.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <ucontext.h>

enum { THREADS = 16, CALLS = 500, SIGNALS = 50 };
static atomic_long total, handled;
static pthread_barrier_t all_sent;

PROBED void work(void) { total++; }
PROBED void in_handler(long n) { handled += n; }

static void on_signal(int number, siginfo_t *info, void *context) {
  CHECK(number == SIGRTMIN && info->si_code == SI_QUEUE && context);
  in_handler(info->si_value.sival_int);
}

static void *run(void *unused) {
  for (int i = 0; i < CALLS; i++)
    work();
  pthread_barrier_wait(&all_sent);
  return unused;
}

int main(void) {
  pthread_t threads[THREADS];
  sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, 0);
  pthread_barrier_init(&all_sent, 0, THREADS + 1);
  for (int i = 0; i < THREADS; i++)
    CHECK(!pthread_create(&threads[i], 0, run, 0));
  for (int i = 0; i < THREADS * SIGNALS; i++)
    CHECK(!pthread_sigqueue(threads[i % THREADS], SIGRTMIN, (union sigval){3}));
  while (handled < 3 * THREADS * SIGNALS)
    sched_yield();
  pthread_barrier_wait(&all_sent);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], 0);
  CHECK(total == THREADS * CALLS);
  puts("ok");
}
