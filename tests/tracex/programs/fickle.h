/* The state of a mock cycle counter, which processes share through the file `counter`. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* From when the real counter reads `from`, the mock counts on from `value`, at `percent` of its rate. */
struct stretch {
    unsigned long from, value, percent;
};

struct counter {
    _Atomic unsigned changes;
    struct stretch stretches[64];
};

#define INLINE static inline __attribute__((always_inline))

INLINE struct counter *open_counter(void)
{
    int file = open("counter", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof(struct counter)))
        _exit(99);
    void *counter = mmap(0, sizeof(struct counter), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return counter;
}

INLINE unsigned long real_ticks(unsigned *cpu)
{
    int mode;
    prctl(PR_GET_TSC, &mode);
    prctl(PR_SET_TSC, PR_TSC_ENABLE);
    unsigned long ticks = __builtin_ia32_rdtscp(cpu);
    prctl(PR_SET_TSC, mode);
    return ticks;
}

INLINE unsigned long mock_ticks(struct counter *counter, unsigned long real)
{
    for (unsigned count = counter->changes; count > 0; count--) {
        struct stretch *stretch = &counter->stretches[count - 1];
        if (real >= stretch->from)
            return stretch->value + (real - stretch->from) * stretch->percent / 100;
    }
    return real;
}
