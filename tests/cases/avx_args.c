// flags: -mavx -pthread
// only: x86_64
// calls: combine=40000
// The upper halves of 256-bit arguments and results survive, on the main thread
// and on a new one. Needs a processor with AVX.
#include <pthread.h>

#include "case.h"

typedef double vec __attribute__((vector_size(32)));

volatile double one = 1;

KEEP vec combine(vec a, vec b, vec c, vec d, vec e, vec f, vec g, vec h)
{
    return (a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h) * one;
}

KEEP void *run(void *failed)
{
    for (int i = 0; i < 20000; i++) {
        vec v = (vec){i + 1, i + 2, i + 3, i + 4} * one;
        vec sum = combine(v, v + 1, v + 2, v + 3, v + 4, v + 5, v + 6, v + 7);
        for (int lane = 0; lane < 4; lane++)
            if (sum[lane] != 36 * (i + 1 + lane) + 168)
                *(int *)failed = 1;
    }
    return 0;
}

int main(void)
{
    int failed = 0;
    pthread_t thread;
    run(&failed);
    if (pthread_create(&thread, 0, run, &failed) || pthread_join(thread, 0))
        return 2;
    return failed;
}
