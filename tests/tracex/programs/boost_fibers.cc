// boost_fibers BYTES THREADS: as fibers.c, with Boost.Context. One more fiber is destroyed unfinished.
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstdlib>
#include <pthread.h>
#include <string>
#include <vector>
using boost::context::fiber;

#define KEEP extern "C" __attribute__((noinline))

volatile int steps, finished;
long bytes;

KEEP void step() { steps++; }
KEEP void yield(fiber &scheduler) { scheduler = std::move(scheduler).resume(); }
KEEP void resume(fiber &next) { next = std::move(next).resume(); }
KEEP void doomed(fiber &scheduler) { scheduler = std::move(scheduler).resume(); abort(); }
KEEP void afterwards() { finished++; }

KEEP void job(fiber &scheduler)
{
    for (int turn = 1; turn < 4; turn++) {
        step();
        yield(scheduler);
    }
    finished++;
}

template <class Stacks> static fiber untraced_make(Stacks stacks, void (*body)(fiber &))
{
    auto run = [body](fiber &&scheduler) {
        body(scheduler);
        return std::move(scheduler);
    };
    return {std::allocator_arg, stacks, run};
}

KEEP void *schedule(void *)
{
    boost::context::pooled_fixedsize_stack pool(bytes);
    boost::context::fixedsize_stack heap(bytes);
    std::vector<fiber> fibers;
    for (int i = 0; i < 20; i++)
        fibers.push_back(i < 10 ? untraced_make(heap, job) : untraced_make(pool, job));
    for (int turn = 0; turn < 4; turn++)
        for (fiber &next : fibers)
            resume(next);
    untraced_make(boost::context::fixedsize_stack(), doomed).resume();
    afterwards();
    return nullptr;
}

int main(int, char **argv)
{
    bytes = atol(argv[1]);
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    if (argv[2] == std::string("main"))
        schedule(nullptr);
    else if (!pthread_create(&thread, &small, schedule, nullptr))
        pthread_join(thread, nullptr);
    return finished != 21;
}
