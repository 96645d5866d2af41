// generator DEPTH: a parser and its lexer, a coroutine, both recurse, and switch at every level.
#include <pthread.h>
#include <stdlib.h>
#include <ucontext.h>

#define KEEP __attribute__((noinline))
#define NOT_LAST __asm__ volatile("")

ucontext_t parser, lexer;
long depth;

KEEP void yield(void) { swapcontext(&lexer, &parser); NOT_LAST; }
KEEP void token(void) { swapcontext(&parser, &lexer); NOT_LAST; }
KEEP void leaf(void) { NOT_LAST; }

KEEP void lex(long levels)
{
    yield();
    if (levels > 1)
        lex(levels - 1);
    // Long stretches of returns have no switch.
    if (levels % 1000 == 0)
        yield();
    leaf();
    NOT_LAST;
}

KEEP void parse(long levels)
{
    token();
    if (levels > 1)
        parse(levels - 1);
    NOT_LAST;
}

KEEP void generate(void) { lex(depth); NOT_LAST; }

KEEP void *run(void *unused)
{
    parse(depth + depth / 1000 + 1);
    return unused;
}

int main(int argc, char **argv)
{
    depth = atol(argv[argc - 1]);
    size_t bytes = 65536 + 128 * depth;
    getcontext(&lexer);
    lexer.uc_stack = (stack_t){.ss_sp = malloc(bytes), .ss_size = bytes};
    lexer.uc_link = &parser;
    makecontext(&lexer, generate, 0);
    pthread_t thread;
    pthread_attr_t large;
    pthread_attr_init(&large);
    pthread_attr_setstacksize(&large, bytes);
    return pthread_create(&thread, &large, run, 0) || pthread_join(thread, 0);
}
