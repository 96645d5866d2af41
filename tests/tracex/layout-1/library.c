/* The source of library.s. The test does not compile it. */
static __attribute__((noipa)) int helper(int n) { return n + 1; }

int library(int (*back)(int)) { return helper(back(0)); }
