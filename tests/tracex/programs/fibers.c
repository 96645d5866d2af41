// fibers PLACE BYTES THREADS: a scheduler gives 20 fibers, with stacks of BYTES, four turns each.
// The stacks are `up` or `down` one block of the heap, each `mapped`, or `carved` from main's.
// The scheduler runs in `main`, in a thread with a `small` stack, or in `two` threads by turns.
// A macro chooses how they switch; with none, it is by switch.S.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define KEEP __attribute__((noinline))
#define NOT_LAST __asm__ volatile("")
enum { FIBERS = 20, TURNS = 4 };

struct context {
    ucontext_t user;
    jmp_buf jump;
    void *sp;
    void *saved[8];
    int has_jump;
} scheduler, fibers[FIBERS];

#if UCONTEXT
#define SWITCH(from, to) swapcontext(&(from)->user, &(to)->user)
#elif LONGJMP
#define SWITCH(from, to) \
    if ((from)->has_jump = 1, _setjmp((from)->jump)) {} \
    else if ((to)->has_jump) _longjmp((to)->jump, 1); \
    else setcontext(&(to)->user)
#elif SAVE_AND_RESTORE
__attribute__((returns_twice)) int save(void **registers);
void restore(void **registers);
#define SWITCH(from, to) if (!save((from)->saved)) restore((to)->saved)
#elif INLINE
#define SWITCH(from, to) \
    void **save = &(from)->sp, *load = (to)->sp; \
    __asm__ volatile("lea -128(%%rsp), %%rsp; lea 1f(%%rip), %%rax; push %%rax\n" \
                     "push %%rbp; push %%rbx; push %%r12; push %%r13; push %%r14; push %%r15\n" \
                     "mov %%rsp, (%0); mov %1, %%rsp\n" \
                     "pop %%r15; pop %%r14; pop %%r13; pop %%r12; pop %%rbx; pop %%rbp; ret\n" \
                     "1: lea 128(%%rsp), %%rsp" \
                     : "+D"(save), "+S"(load) : : "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory")
#else
void switch_stacks(void **save, void *load);
#define SWITCH(from, to) switch_stacks(&(from)->sp, (to)->sp)
#endif

#if FILE_SCOPE
__asm__(".pushsection .text\nswitch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n.popsection");
#endif

#if TAIL_CALLS
#define AFTER_SWITCH
#else
#define AFTER_SWITCH NOT_LAST
#endif

volatile int current, steps, finished;
char *block;
long bytes;
int is_down, threads = 1;
sem_t turn[2];

KEEP void yield(void) { SWITCH(&fibers[current], &scheduler); AFTER_SWITCH; }
KEEP void resume(void) { SWITCH(&scheduler, &fibers[current]); AFTER_SWITCH; }
KEEP void step(void) { steps++; }

KEEP void job(void)
{
    for (int i = 1; i < TURNS; i++) {
        step();
        yield();
    }
    finished++;
}

static void untraced_begin(void)
{
    job();
    SWITCH(&fibers[current], &scheduler);
    abort();
}

static char *untraced_stack(int fiber)
{
    if (block)
        return block + (is_down ? FIBERS - 1 - fiber : fiber) * bytes;
    return mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void untraced_prepare(struct context *fiber, char *stack)
{
#if UCONTEXT || LONGJMP
    getcontext(&fiber->user);
    fiber->user.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    makecontext(&fiber->user, untraced_begin, 0);
#elif SAVE_AND_RESTORE
    fiber->saved[6] = stack + bytes - 8;
    fiber->saved[7] = (void *)untraced_begin;
#else
    void **top = (void **)(stack + bytes);
    top[-2] = (void *)untraced_begin;
    fiber->sp = top - 8;
#endif
}

KEEP void *schedule(void *second)
{
    for (int round = !!second; round < TURNS; round += threads) {
        sem_wait(&turn[round % threads]);
        for (current = 0; current < FIBERS; current++) {
            if (!round)
                untraced_prepare(&fibers[current], untraced_stack(current));
            resume();
        }
        sem_post(&turn[(round + 1) % threads]);
    }
    return 0;
}

int main(int argc, char **argv)
{
    _Alignas(16) char carved[FIBERS * 8192];
    bytes = atol(argv[2]);
    block = !strcmp(argv[1], "mapped") ? 0 : !strcmp(argv[1], "carved") ? carved : malloc(FIBERS * bytes);
    is_down = !strcmp(argv[1], "down");
    threads += !strcmp(argv[3], "two");
    sem_init(&turn[0], 0, 1);
    sem_init(&turn[1], 0, 0);
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    if (strcmp(argv[3], "main"))
        pthread_create(&thread, &small, schedule, threads == 2 ? &thread : 0);
    if (strcmp(argv[3], "small"))
        schedule(0);
    if (strcmp(argv[3], "main"))
        pthread_join(thread, 0);
    return argc != 4 || finished != FIBERS || steps != FIBERS * (TURNS - 1);
}
