/* Two libraries take turns at one address, and each checks that its data is untouched. */
#ifdef LIBRARY
static volatile char data[LIBRARY] = {1};

int check(void)
{
    int sum = 0;
    for (int i = 0; i < LIBRARY; i++)
        sum += data[i] != 0;
    return sum == 1;
}
#else
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>

int main(void)
{
    struct pollfd input = {.events = POLLIN};
    puts("ready");
    fflush(stdout);
    for (long round = 0; !poll(&input, 1, 0); round++) {
        void *library = dlopen(round % 2 ? "./small.so" : "./large.so", RTLD_NOW);
        if (!library || !((int (*)(void))dlsym(library, "check"))() || dlclose(library))
            return 1;
    }
    return 0;
}
#endif
