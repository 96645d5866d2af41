/* Calls with arguments of several kinds, some of them bad pointers. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

struct object {
    int kind;
    void *ptr;
};

struct client {
    long id;
    struct object **argv;
};

KEEP int add(int a, long b) { return a + b; }

KEEP int lookup(const char *key) { return key == 0; }

KEEP void call(struct client *c) { (void)c; }

KEEP int inner(int n) { return n * 2; }

KEEP int outer(int n) { return inner(n + 1); }

int main(void)
{
    add(-3, 1000);
    lookup("user:7");
    lookup("say \"hi\"\n\xff  # \033[2J");
    lookup(0);
    lookup((char *)8);

    /* The first string is longer than is kept, and the second runs into a page that can't be read. */
    char *pages = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 'a', 4096);
    mprotect(pages + 4096, 4096, PROT_NONE);
    lookup(pages);
    lookup(pages + 4093);

    struct object object = {1, "SET"}, *argv[] = {&object}, *bad_argv[] = {(void *)(pages + 4096)};
    errno = 77;
    call(&(struct client){5, argv});
    call(&(struct client){6, bad_argv});
    call(0);
    printf("errno %d\n", errno);
    outer(20);
    close(open("/dev/null", O_RDONLY));
}
