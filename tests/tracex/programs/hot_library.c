/* A library for hot.c, with a bit vector of its own. */
#define KEEP __attribute__((noipa))

extern volatile unsigned char _trmask[] __attribute__((visibility("hidden")));

KEEP void in_library(void) {}

KEEP int is_enabled(long ordinal) { return _trmask[ordinal / 8] >> ordinal % 8 & 1; }
