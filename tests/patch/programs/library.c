#define KEEP __attribute__((noinline))

static volatile int state;

KEEP void prepare(void) { state++; }
__attribute__((constructor)) void begin(void) { prepare(), prepare(); }
__attribute__((destructor)) void end(void) { state = 0; }

int visit(int (*callback)(int), int n) { return callback(n) + state; }
