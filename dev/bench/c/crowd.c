// crowd [WHAT COUNT]... [wait]: makes COUNT of each thing, all alive at once, and then ends them.
// With `wait`, it prints a line when all are there, and lives until its input ends.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define NOT_LAST __asm__ volatile("")
#define CHECK(worked) ((worked) ? 0 : (perror(#worked), exit(1), 0))

enum { STACK_BYTES = 16 << 10, TURNS = 10 };

static int count_of_arguments, gate[2];
static char **arguments;
static sem_t arrived, released;
static ucontext_t scheduler, *coroutines, *current;

static long count_of(const char *what)
{
    for (int i = 1; i < count_of_arguments; i++)
        if (!strcmp(arguments[i], what))
            return arguments[i + 1] ? atol(arguments[i + 1]) : 1;
    return 0;
}

KEEP void step(void) { NOT_LAST; }
KEEP void yield(void) { swapcontext(current, &scheduler); NOT_LAST; }
KEEP void resume(ucontext_t *next) { swapcontext(&scheduler, current = next); NOT_LAST; }

KEEP void task(void)
{
    for (int turn = 0; turn < TURNS; turn++) {
        step();
        yield();
    }
}

KEEP void *linger(void *unused)
{
    step();
    sem_post(&arrived);
    sem_wait(&released);
    step();
    return unused;
}

// These two recurse on two stacks, and switch at each level.
KEEP void produce(long levels)
{
    yield();
    if (levels)
        produce(levels - 1);
    NOT_LAST;
}

KEEP void consume(ucontext_t *producer, long levels)
{
    resume(producer);
    if (levels)
        consume(producer, levels - 1);
    NOT_LAST;
}

static void prepare(ucontext_t *context, size_t bytes)
{
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = malloc(bytes), .ss_size = bytes};
    context->uc_link = &scheduler;
}

static pthread_t start_thread(void *(*body)(void *), void *argument, size_t bytes)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    CHECK(!pthread_create(&thread, &attributes, body, argument));
    return thread;
}

static void *descend(void *producer)
{
    consume(producer, count_of("depth") + 1);
    return 0;
}

static void go_deep(long depth)
{
    ucontext_t producer;
    size_t bytes = 4 * STACK_BYTES + 64 * depth;
    prepare(&producer, bytes);
    makecontext(&producer, (void (*)(void))produce, 1, depth);
    pthread_join(start_thread(descend, &producer, bytes), 0);
}

static void start_processes(long count)
{
    char *child[] = {arguments[0], "wait", 0}, ready;
    int answers[2];
    posix_spawn_file_actions_t actions;
    CHECK(!pipe2(gate, O_CLOEXEC) && !pipe2(answers, O_CLOEXEC));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, gate[0], 0);
    posix_spawn_file_actions_adddup2(&actions, answers[1], 1);
    while (count--)
        CHECK(!posix_spawn(0, child[0], &actions, 0, child, environ) && read(answers[0], &ready, 1) == 1);
}

static void load_modules(long count)
{
    char path[64];
    while (count--) {
        sprintf(path, "./modules/%05ld.so", count);
        CHECK(dlopen(path, RTLD_NOW));
    }
}

int main(int argc, char **argv)
{
    count_of_arguments = argc, arguments = argv;
    long threads = count_of("threads"), suspended = count_of("coroutines");
    int file = open(argv[0], O_RDONLY);
    for (long i = count_of("mappings"); i--;)
        CHECK(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0) != MAP_FAILED);
    coroutines = calloc(suspended, sizeof *coroutines);
    for (long i = 0; i < suspended; i++) {
        prepare(&coroutines[i], STACK_BYTES);
        makecontext(&coroutines[i], task, 0);
        resume(&coroutines[i]);
    }
    pthread_t *started = calloc(threads, sizeof *started);
    for (long i = 0; i < threads; i++) {
        started[i] = start_thread(linger, 0, 4 * STACK_BYTES);
        sem_wait(&arrived);
    }
    load_modules(count_of("modules"));
    start_processes(count_of("processes"));
    if (count_of("depth"))
        go_deep(count_of("depth"));
    if (count_of("wait") && write(1, "\n", 1) == 1)
        while (getchar() != EOF)
            step();

    close(gate[1]);
    while (wait(0) > 0)
        step();
    for (long i = 0; i < threads; i++)
        sem_post(&released);
    for (long i = 0; i < threads; i++)
        pthread_join(started[i], 0);
    for (long i = 0; i < TURNS * suspended; i++)
        resume(&coroutines[i % suspended]);
    return 0;
}
