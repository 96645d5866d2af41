/* Makes a trace that is hard to view: viewed THREADS DEPTH ROUNDS
 * Each thread goes DEPTH calls deep, and there makes ROUNDS rounds of ten events. */
#include <pthread.h>
#include <stdlib.h>

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

static long depth, rounds;

KEEP void leaf(void) { NO_TAIL_CALL(); }
KEEP void pair(void) { leaf(); leaf(); NO_TAIL_CALL(); }
KEEP void one_round(void) { pair(); leaf(); NO_TAIL_CALL(); }

KEEP void descend(long left)
{
    if (left > 0)
        descend(left - 1);
    else
        for (long round = 0; round < rounds; round++)
            one_round();
    NO_TAIL_CALL();
}

static void *work(void *unused)
{
    descend(depth);
    return unused;
}

int main(int argc, char **argv)
{
    enum { MAX_THREADS = 1000 };
    static pthread_t threads[MAX_THREADS];
    if (argc != 4 || atoi(argv[1]) > MAX_THREADS)
        return 2;
    int count = atoi(argv[1]);
    depth = atol(argv[2]);
    rounds = atol(argv[3]);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
