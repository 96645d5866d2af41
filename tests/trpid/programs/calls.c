/* Arguments, results, a static function, recursion and a call stack. */
#include "check.h"

PROBED long ten(long a, long b, long c, long d, long e, long f, long g, long h,
                long i, long j) {
  KEEP();
  return a + b + c + d + e + f + g + h + i + j;
}

static PROBED int hidden(int n) {
  KEEP();
  return -n;
}

PROBED int fib(int n) {
  int sum = n < 2 ? n : fib(n - 1) + fib(n - 2);
  KEEP();
  return sum;
}

static int compare(const void *a, const void *b) {
  int order = hidden(*(const int *)b) - hidden(*(const int *)a);
  KEEP();
  return order;
}

int main(void) {
  int pair[] = {2, 1};
  CHECK(ten(1, 2, 3, 4, 5, 6, 7, 8, 9, -10) == 35);
  CHECK(fib(10) == 55);
  qsort(pair, 2, sizeof *pair, compare);
  CHECK(pair[0] == 1);
  puts("ok");
}
