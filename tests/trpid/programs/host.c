/* Loads, calls and unloads the plugin three times. */
#include "check.h"
#include <dlfcn.h>

int main(void) {
  for (int i = 0; i < 3; i++) {
    void *plugin = dlopen("./libplugin.so.1.2", RTLD_NOW);
    CHECK(plugin);
    int (*chosen)(void) = (int (*)(void))dlsym(plugin, "chosen");
    CHECK(chosen() == 5 && chosen() == 5);
    CHECK(!dlclose(plugin));
  }
  puts("ok");
}
