/* Does as V8 does with its builtins: copies one, and maps its own code a second time. Then it loads a library. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

extern const char __ehdr_start[];

__attribute__((noipa)) int Builtins_Add(int n) { return n + 1000; }
__attribute__((noipa)) int add(int n) { return n + 1001; }

int main(void)
{
    long offset = (const char *)add - __ehdr_start;
    char *copy = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *again = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), offset & -4096);
    memcpy(copy, Builtins_Add, 16);
    dlopen("libm.so.6", RTLD_NOW);
    int (*first)(int) = (void *)copy, (*second)(int) = (void *)(again + offset % 4096);
    printf("%d %d\n", first(2), second(2));
    return again[offset % 4096] == (char)0xe9;
}
