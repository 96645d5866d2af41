// The kernel must not look for a library's restartable sequence once the library has gone.
#include <dlfcn.h>
#include <unistd.h>

int main(void)
{
    for (int i = 0; i < 3; i++) {
        void *library = dlopen("/work/library.so", RTLD_NOW);
        for (int calls = 0; calls < 100; calls++)
            ((void (*)(void))dlsym(library, "nothing"))();
        dlclose(library);
        usleep(1000);
    }
    return 0;
}
