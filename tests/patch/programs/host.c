/* Loads ./libvisit.so, calls through it and unloads it, again and again. Prints how many mappings it gained. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int callback(int n) { return n + 1; }

static int mappings(void)
{
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        count += c == '\n';
    fclose(maps);
    return count;
}

int main(void)
{
    int early = 0;
    for (int i = 0; i < 20; i++) {
        void *library = dlopen("./libvisit.so", RTLD_NOW);
        int (*visit)(int (*)(int), int) = dlsym(library, "visit");
        if (visit(callback, i) != i + 3 || dlclose(library))
            abort();
        early = i == 2 ? mappings() : early;
    }
    printf("%d\n", mappings() - early);
    return 0;
}
