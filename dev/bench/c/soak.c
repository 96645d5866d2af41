/* soak ROUNDS: 64 threads make calls, and fork, under a hail of signals.
 * It counts every call itself, and prints each function's name and count. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))

enum { THREADS = 64, CHILD_ROUNDS = 1000, FORK_EVERY = 5000 };
enum { LEAF, BY_TAIL, NEST, HANDLER, IN_HANDLER, CHILD, FUNCTIONS };
static const char *const names[] = {"leaf", "by_tail", "nest", "handler", "in_handler", "child"};

static long *totals; /* Shared with the children. */
static __thread long counts[FUNCTIONS];
static long rounds;
static int running = THREADS;
static pthread_barrier_t hail_over;

KEEP void leaf(void) { counts[LEAF]++; }

KEEP void by_tail(void)
{
    counts[BY_TAIL]++;
    leaf();
}

KEEP void nest(int depth)
{
    if (depth > 0)
        nest(depth - 1);
    by_tail();
    counts[NEST]++;
}

KEEP void in_handler(void) { __atomic_fetch_add(&totals[IN_HANDLER], 1, __ATOMIC_RELAXED); }

KEEP void handler(int number)
{
    (void)number;
    in_handler();
    __atomic_fetch_add(&totals[HANDLER], 1, __ATOMIC_RELAXED);
}

INLINE void hand_in_counts(void)
{
    for (int i = 0; i < FUNCTIONS; i++)
        __atomic_fetch_add(&totals[i], counts[i], __ATOMIC_RELAXED);
}

KEEP void child(void)
{
    for (int i = 0; i < FUNCTIONS; i++)
        counts[i] = i == CHILD;
    for (int round = 0; round < CHILD_ROUNDS; round++)
        nest(round % 7);
    hand_in_counts();
}

INLINE void fork_and_wait(void)
{
    int status = 1;
    pid_t pid = fork();
    if (pid == 0) {
        child();
        _exit(0);
    }
    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    if (status != 0)
        abort();
}

static void *work(void *number)
{
    for (long round = 0; round < rounds; round++) {
        nest(round % 7);
        if (round / FORK_EVERY % 8 == (long)number % 8 && round % FORK_EVERY == 0)
            fork_and_wait();
    }
    hand_in_counts();
    __atomic_fetch_sub(&running, 1, __ATOMIC_RELEASE);
    pthread_barrier_wait(&hail_over);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    totals = mmap(NULL, sizeof counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (argc != 2 || totals == MAP_FAILED)
        return 2;
    rounds = atol(argv[1]);
    signal(SIGUSR1, handler);
    pthread_barrier_init(&hail_over, NULL, THREADS + 1);
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, (void *)i) != 0)
            return 1;
    while (__atomic_load_n(&running, __ATOMIC_ACQUIRE) > 0) {
        for (int i = 0; i < THREADS; i++)
            pthread_kill(threads[i], SIGUSR1);
        usleep(200);
    }
    pthread_barrier_wait(&hail_over);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < FUNCTIONS; i++)
        printf("%s %ld\n", names[i], totals[i]);
    return 0;
}
