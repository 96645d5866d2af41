/* wanderers ROUNDS: threads hop from CPU to CPU under a timer's signals, and take turns at
 * coroutines. It prints the number of calls of each function, and then how many
 * threads named "worker" its parent has. */
#define _GNU_SOURCE
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define COUNT(counter) __atomic_fetch_add(&(counter), 1, __ATOMIC_RELAXED)

enum { THREADS = 6, COROUTINES = 3, STACK_BYTES = 1 << 18 };

static struct coroutine {
    ucontext_t context, *resumer;
    pthread_mutex_t lock;
} coroutines[COROUTINES];

static long rounds, leaves, nests, signals, pauses;
static int is_over;
static cpu_set_t allowed;

KEEP void leaf(void) { COUNT(leaves); }

KEEP void nest(int depth)
{
    if (depth > 0)
        nest(depth - 1);
    leaf();
    COUNT(nests);
}

KEEP void handler(int number)
{
    (void)number;
    COUNT(signals);
}

KEEP void pause_coroutine(struct coroutine *self)
{
    swapcontext(&self->context, self->resumer);
    COUNT(pauses);
}

KEEP void run_coroutine(int index)
{
    while (!is_over)
        pause_coroutine(&coroutines[index]);
}

KEEP void resume(struct coroutine *coroutine, ucontext_t *resumer)
{
    pthread_mutex_lock(&coroutine->lock);
    coroutine->resumer = resumer;
    swapcontext(resumer, &coroutine->context);
    /* An event on its own stack shows that it has left the coroutine, before another can resume it. */
    leaf();
    pthread_mutex_unlock(&coroutine->lock);
}

KEEP void hop(long round)
{
    cpu_set_t one;
    int cpu = -1;
    for (long skipped = round % CPU_COUNT(&allowed); skipped >= 0;)
        skipped -= CPU_ISSET(++cpu, &allowed) != 0;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
    nest(3);
}

KEEP void *wander(void *number)
{
    ucontext_t resumer;
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; i < 300; i++)
            nest(i % 5);
        hop(round + (long)number);
        if (round % 8 == 0)
            resume(&coroutines[round % COROUTINES], &resumer);
    }
    return NULL;
}

KEEP int parents_workers(void)
{
    char pattern[64], name[16];
    glob_t found;
    int workers = 0;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/comm", getppid());
    if (glob(pattern, 0, NULL, &found) != 0)
        return -1;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "r");
        workers += file && fgets(name, sizeof name, file) && !strcmp(name, "worker\n");
        if (file)
            fclose(file);
    }
    return workers;
}

int main(int argc, char **argv)
{
    static ucontext_t resumer;
    pthread_t threads[THREADS];
    if (argc != 2 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 2;
    rounds = atol(argv[1]);
    for (int i = 0; i < COROUTINES; i++) {
        ucontext_t *context = &coroutines[i].context;
        getcontext(context);
        context->uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
        context->uc_link = &resumer;
        makecontext(context, (void (*)(void))run_coroutine, 1, i);
        resume(&coroutines[i], &resumer);
    }
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, wander, (void *)i) != 0)
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    signal(SIGALRM, SIG_IGN);
    is_over = 1;
    for (int i = 0; i < COROUTINES; i++)
        resume(&coroutines[i], &resumer);
    printf("leaf %ld\nnest %ld\nhandler %ld\npause_coroutine %ld\n", leaves, nests, signals, pauses);
    printf("%d\n", parents_workers());
    return 0;
}
