/* Children of every kind run probed code. The parent calls work() 7 times. */
#include "check.h"
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *self;

PROBED int work(void *unused) {
  KEEP();
  return unused ? 0 : 42;
}

static void await(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, __WALL) == child);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == work(0));
}

static void *exec_again(void *unused) {
  execl(self, self, "again", (char *)0);
  return unused;
}

int main(int count, char **words) {
  static char stack[1 << 16] __attribute__((aligned(16)));
  self = words[0];
  if (count > 1)
    return work(0) != 42 || puts("ok") < 0;
  pid_t child = fork();
  if (!child)
    _exit(work(0));
  await(child);
  if (!(child = vfork()))
    _exit(work(0));
  await(child);
  await(clone(work, stack + sizeof stack, CLONE_VM | SIGCHLD, 0));
  await(clone(work, stack + sizeof stack, 0, 0));
  CHECK(WEXITSTATUS(system("exit 42")) == work(0));
  if (!(child = fork()))
    _exit(system("[ -e followed ] || grep -q 'TracerPid:.0' /proc/$PPID/status") ? 1 : work(0));
  await(child);
  pthread_t thread;
  pthread_create(&thread, 0, exec_again, 0);
  pthread_join(thread, 0);
  abort();
}
