/* System calls in known places: a thread's, a handler's, after a longjmp, a child's, a new program's. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static jmp_buf back;
static volatile long sum;

KEEP void ask(void) { sum += syscall(SYS_getpgid, 0); }
KEEP void quiet(void) { sum++; }
KEEP void jumper(void) { longjmp(back, 1); }
KEEP void handler(int number) { sum += syscall(SYS_getsid, 0) + number; }
KEEP void raiser(void) { sum += syscall(SYS_tkill, gettid(), SIGUSR1); }
KEEP void replace(char *self) { sum += execl(self, self, "again", NULL); }

KEEP void *worker(void *unused)
{
    for (int i = 0; i < 500; i++)
        quiet(), ask();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[3];
    if (argc > 1)
        return ask(), 3;
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], 0, worker, 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], 0);
    signal(SIGUSR1, handler);
    raiser();
    if (!setjmp(back))
        jumper();
    quiet();
    syscall(SYS_getppid);
    if (fork() == 0)
        ask(), _exit(0);
    wait(0);
    replace(argv[0]);
}
