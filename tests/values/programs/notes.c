/* Notes in several places. It prints how often an argument was evaluated. */
#include <setjmp.h>
#include <stdio.h>
#include <trtools.h>

#define KEEP __attribute__((noinline))

static jmp_buf landing;
static int evaluated;

KEEP void escape(void)
{
    trtools_note("leaving");
    longjmp(landing, 1);
}

KEEP void serve(void)
{
    trtools_note("cache miss");
    if (!setjmp(landing))
        escape();
    trtools_note((const char *)8);
    trtools_value("queue length", -++evaluated);
}

KEEP void chatter(void)
{
    for (int i = 0; i < 66; i++)
        trtools_value("i", i);
}

int main(void)
{
    serve();
    chatter();
    trtools_note("done");
    printf("%d\n", evaluated);
}
