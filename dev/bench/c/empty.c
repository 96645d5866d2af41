/* Calls a function that does nothing: empty THREADS CALLS-EACH
 * With -DFLOOR the function reads the cycle counter twice, which any tracer
 * that times a call must do. */
#include <pthread.h>
#include <stdlib.h>

__attribute__((noinline)) void nothing(void)
{
#ifdef FLOOR
    __asm__ volatile("rdtsc; rdtsc" ::: "rax", "rdx");
#else
    __asm__ volatile("");
#endif
}

/* A function for the flight recorder to watch. */
__attribute__((noinline)) void begin(void)
{
    __asm__ volatile("");
}

static void *work(void *calls)
{
    begin();
    for (long left = *(long *)calls; left > 0; left--)
        nothing();
    return NULL;
}

int main(int argc, char **argv)
{
    enum { MAX_THREADS = 64 };
    pthread_t others[MAX_THREADS];
    if (argc != 3 || atoi(argv[1]) > MAX_THREADS)
        return 2;
    int threads = atoi(argv[1]);
    long calls = atol(argv[2]);
    for (int i = 1; i < threads; i++)
        if (pthread_create(&others[i], NULL, work, &calls) != 0)
            return 1;
    work(&calls);
    for (int i = 1; i < threads; i++)
        pthread_join(others[i], NULL);
    return 0;
}
