/* Calls work() as often as its argument says, and prints how often it had to wait meanwhile. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

__attribute__((noipa)) long work(long n) { return n + 1; }

static long waits(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

int main(int count, char **words) {
  long calls = count > 1 ? atol(words[1]) : 0, before = waits();
  for (long n = 0; n < calls;)
    n = work(n);
  printf("%ld\n", waits() - before);
}
