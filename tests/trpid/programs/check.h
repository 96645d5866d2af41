/* Each program here checks itself, and prints "ok" if tracing changed nothing. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

/* A real function, called by its own name as the source says. */
#ifdef __clang__
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif

#define CHECK(condition)                                                       \
  ((condition) ? (void)0                                                       \
               : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

/* Keeps the compiler from dropping or merging the calls of a function. */
#define KEEP() __asm__ volatile("" ::: "memory")
