/* A library with more thread-local storage than a running process has to spare. */
#define KEEP __attribute__((noipa))

__thread volatile char storage[1 << 20];

static KEEP long helper(long n) { return n + storage[n % 100]; }
KEEP __attribute__((constructor)) void plugin_loaded(void) {}
KEEP __attribute__((destructor)) void plugin_unloaded(void) {}

KEEP long plugin(long n) { return helper(n) + 1; }
KEEP long plugin_calls_back(long (*function)(long), long n) { return function(n); }
