/* A library with a constructor, a static function and an indirect one. */
#include "check.h"

static volatile int value;

static PROBED void prepare(void) { value = 5; }
__attribute__((constructor)) static void construct(void) { prepare(); }

static PROBED int implementation(void) { return value; }
static int (*resolve(void))(void) { return implementation; }
int chosen(void) __attribute__((ifunc("resolve")));
