/* Does what its argument names, for probes that capture inside the process. */
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

PROBED long work(long n) { return n + 1; }
PROBED long stopper(long n) { return n + 2; }
PROBED long text(const char *bytes, long size) { return (long)bytes + size; }
PROBED long block(const char *bytes, long size) { return (long)bytes - size; }

static void work_on(long calls) {
  for (long n = 0; n < calls; n++)
    CHECK(work(n) == n + 1);
}

static long sleeps(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

static void is_never_stopped(void) {
  long before = sleeps();
  work_on(1000);
  CHECK(sleeps() - before < 100);
}

/* The memory is changed at once, so a copy that came late would show. */
static void copies(void) {
  enum { PAGE = 4096, LONG = 25 * PAGE };
  char *pages = mmap(0, LONG + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = pages + LONG;
  CHECK(!mprotect(end, PAGE, PROT_NONE));
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, 0);
  for (int i = 0; i < 3; i++) {
    sprintf(pages + PAGE - 3, "over %d pages", i);
    text(pages + PAGE - 3, 0);
  }
  text(strcpy(end - 5, "last"), 0);
  text(memcpy(end - 4, "torn", 4), 0);
  text(end, 0);
  text(0, 0);
  for (long size = 1; size <= LONG; size *= 10) {
    memset(pages, size % 7, LONG);
    block(pages, size);
  }
  memset(pages, 0, LONG);
}

static void *take_turns(void *first) {
  static atomic_long turn;
  for (long n = (long)first; n < 3000; n += 3) {
    while (turn != n)
      sched_yield();
    n % 100 ? work(n) : stopper(n);
    turn++;
  }
  return 0;
}

static void order(void) {
  pthread_t threads[3];
  for (long i = 0; i < 3; i++)
    pthread_create(&threads[i], 0, take_turns, (void *)i);
  for (int i = 0; i < 3; i++)
    pthread_join(threads[i], 0);
}

static void clocks(void) {
  for (int i = 0; i < 30; i++) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    work(now.tv_sec * 1000000000 + now.tv_nsec);
    usleep(i % 10 ? 0 : 30000);
  }
}

static volatile long signals;

static void on_alarm(int number, siginfo_t *info, void *context) {
  /* Only the program's own code has a file. */
  Dl_info found;
  CHECK(number == info->si_signo && dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &found));
  signals = stopper(signals) - 1;
}

/* Each signal is armed by the main line, so that it gets on however slowly they are delivered. */
static void rain(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO | SA_RESTART}, 0);
  long calls = 0;
  for (long round = 0; round < 300; round++) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20 + round % 50}, 0);
    for (; signals == round; calls++)
      CHECK(work(calls) == calls + 1 && lseek(-1, calls, SEEK_SET) < 0);
  }
  CHECK(text(0, calls));
}

/* A hook that slept or tested an address would now be killed. */
static void filter(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigprocmask, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  text("before", 0);
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){sizeof steps / sizeof *steps, steps}));
  text("after", 0);
}

static void locks(void) {
  text("before", 0);
  CHECK(!mlockall(MCL_CURRENT));
  char status[4096] = "";
  CHECK(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
  CHECK(atol(strstr(status, "VmLck:") + 6) < 8192);
  text("after", 0);
}

static int share_thread_pointer(void *unused) { return work_on(500), unused != 0; }

static void children(void) {
  static char stack[1 << 16];
  int status;
  work_on(10);
  if (!vfork())
    _exit(work(1) != 2);
  CHECK(wait(&status) > 0 && status == 0);
  if (!fork())
    work_on(100), _exit(0);
  CHECK(wait(&status) > 0 && status == 0);
  is_never_stopped();
  CHECK(clone(share_thread_pointer, stack + sizeof stack, CLONE_VM | SIGCHLD, 0) > 0);
  work_on(200);
  CHECK(wait(&status) > 0 && status == 0);
}

int main(int count, char **words) {
#define DO(name) (void)(count > 1 && !strcmp(words[1], #name) && (name(), 1))
  DO(is_never_stopped), DO(copies), DO(order), DO(clocks), DO(rain), DO(filter), DO(locks), DO(children);
  puts("ok");
}
