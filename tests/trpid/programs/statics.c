/* Static probes, with arguments in every kind of place. With an argument, it answers each line
   of input with the count in its semaphore; a child's count is checked too. */
#include "check.h"
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEMAPHORE(name) volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))
SEMAPHORE(sale__made);
SEMAPHORE(places);
SEMAPHORE(odd);

struct { int first, second; } stock = {5, -6};
long shelves[4] = {10, 20, 30, 40};

/* gcc moves the code around a call of this to `sell.cold`. */
PROBED __attribute__((cold)) void rarely(void) { KEEP(); }

PROBED void sell(const char *what, signed char little, unsigned short middle, int big) {
  if (shop_sale__made_semaphore) {
    rarely();
    STAP_PROBE4(shop, sale__made, what, little, middle, big);
  }
}

PROBED void places(long *row, long index) {
  STAP_PROBE12(shop, places, stock.second, row[index], shelves[2], -7, 0, 0, 0, 0, 0, 0, 0, index);
  __asm__ volatile(STAP_PROBE_ASM(shop, odd, 8@absent(%rip) -1@$-3));
}

int main(int count, char **words) {
  char line[10];
  int status;
  setvbuf(stdout, 0, _IOLBF, 0);
  while (count > 1 && fgets(line, sizeof line, stdin)) {
    sell(words[1], 0, 0, 0);
    printf("%d\n", shop_sale__made_semaphore);
  }
  sell("pear", -2, 65535, -100000);
  places(shelves, 3);
  if (!fork())
    _exit(shop_sale__made_semaphore);
  CHECK(wait(&status) > 0 && status == 0);
  puts("ok");
}
