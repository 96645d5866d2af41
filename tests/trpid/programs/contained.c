/* For each line of input it loads app/libplugin.so, calls it, and answers. A line that begins
   with a slash is a folder to make its root first, and `!` makes it abort. */
#include "check.h"
#include <dlfcn.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static PROBED int serve(void) {
  void *plugin = dlopen("app/libplugin.so", RTLD_NOW);
  CHECK(plugin);
  return ((int (*)(void))dlsym(plugin, "chosen"))();
}

int main(void) {
  char line[4096];
  struct epoll_event event = {.events = EPOLLIN};
  int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
  setvbuf(stdout, 0, _IOLBF, 0);
  printf("%d\n", getpid());
  while (CHECK(epoll_wait(poller, &event, 1, -1) == 1), fgets(line, sizeof line, stdin)) {
    CHECK(*line != '!');
    if (*line == '/') {
      CHECK(!chroot(strtok(line, "\n")) && !chdir("/"));
      puts("moved");
    } else {
      printf("%d\n", serve());
    }
  }
}
