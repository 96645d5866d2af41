/* Linked with plugin.c, as a shared or a static library. */
long plugin(long);
long plugin_calls_back(long (*)(long), long);

static __attribute__((noipa)) long helper(long n) { return n; }
__attribute__((noipa)) long forward(long n) { return plugin(n); }

int main(void) { return forward(1) + plugin_calls_back(helper, 2) != 4; }
