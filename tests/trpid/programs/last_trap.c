/* Four threads that block every signal call work(). At each line of input
   another answers, and takes a SIGTRAP as soon as its tracer has let it go. */
#include "check.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t traps;

PROBED void work(void) { KEEP(); }

static void on_trap(int number) { traps += number == SIGTRAP; }

static void *busy(void *unused) {
  for (;;)
    work();
  return unused;
}

static int is_traced(int status) {
  char text[512] = "";
  CHECK(pread(status, text, sizeof text - 1, 0) > 0);
  return !strstr(text, "TracerPid:\t0\n");
}

static void *trap_when_free(void *unused) {
  int status = open("/proc/thread-self/status", O_RDONLY);
  puts("ready");
  while (getchar() == '\n') {
    puts("waiting");
    while (is_traced(status))
      ;
    raise(SIGTRAP);
    printf("%d\n", (int)traps);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  sigset_t all;
  setvbuf(stdout, 0, _IOLBF, 0);
  signal(SIGTRAP, on_trap);
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, 0);
  for (int i = 0; i < 4; i++)
    pthread_create(&thread, 0, busy, 0);
  pthread_sigmask(SIG_UNBLOCK, &all, 0);
  pthread_create(&thread, 0, trap_when_free, 0);
  pthread_join(thread, 0);
  puts("ok");
}
