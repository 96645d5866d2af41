/* Does what daemons do, on orders from its arguments or else from lines of input.
 * Each is a word and a number, like work=1000, and gets one line in answer. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static char **rest;
static volatile long spinning, spins;
static pthread_barrier_t named;

KEEP void work(void) {}
KEEP void spin(void) { spins++; }
KEEP void brief(void) {}

KEEP long nap(long milliseconds)
{
    usleep(milliseconds * 1000);
    return milliseconds;
}

static void *keep_busy(void *unused)
{
    while (spinning)
        spin();
    return unused;
}

static void *be_brief(void *unused)
{
    brief();
    return unused;
}

/* Thread 0 is named by its parent before it runs, 1 by pthread_setname_np, 2 by prctl, and 3 by syscall. */
static void *be_named(void *number)
{
    pthread_barrier_wait(&named);
    if (number == (void *)1)
        pthread_setname_np(pthread_self(), "by-itself");
    if (number == (void *)2)
        prctl(PR_SET_NAME, "by-prctl-and-too-long");
    if (number == (void *)3)
        syscall(SYS_prctl, PR_SET_NAME, "by-number");
    brief();
    return 0;
}

static void run_named_threads(void)
{
    pthread_barrier_init(&named, 0, 2);
    for (long number = 0; number < 4; number++) {
        pthread_t thread;
        pthread_create(&thread, 0, be_named, (void *)number);
        if (!number)
            pthread_setname_np(thread, "by-parent");
        pthread_barrier_wait(&named);
        pthread_join(thread, 0);
    }
}

/* Forbids one system call, which then fails. */
static long forbid(unsigned number)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
}

static long locked_kilobytes(void)
{
    char line[128];
    long size = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "VmLck: %ld", &size);
    fclose(status);
    return size;
}

KEEP long lock_by_tail_call(long flags) { return syscall(SYS_mlockall, flags); }

/* Makes room for a title. As in nginx, a copy of the strings may be kept, though not in `environ`. */
static void overwrite_environment(int keeps_copy)
{
    static char *none[1];
    for (char **variable = environ; *variable; variable++) {
        char *text = *variable;
        *variable = keeps_copy ? strdup(text) : text;
        memset(text, 0, strlen(text));
    }
    environ = none;
}

static long obey(const char *word, long number)
{
    static pthread_t thread;
    static void *library;
    if (!strcmp(word, "work"))
        for (long i = 0; i < number; i++)
            work();
    else if (!strcmp(word, "nap"))
        return nap(number);
    else if (!strcmp(word, "pid"))
        return getpid();
    else if (!strcmp(word, "threads"))
        for (long i = 0; i < number; i++)
            pthread_create(&thread, 0, be_brief, 0), pthread_join(thread, 0);
    else if (!strcmp(word, "names"))
        run_named_threads();
    else if (!strcmp(word, "spin"))
        return (spinning = number) ? pthread_create(&thread, 0, keep_busy, 0) : (pthread_join(thread, 0), spins);
    else if (!strcmp(word, "fork"))
        fork() ? (void)wait(0) : (work(), _exit(0));
    else if (!strcmp(word, "lock"))
        return mlockall(number) ? errno : 0;
    else if (!strcmp(word, "syslock"))
        return syscall(SYS_mlockall, number) ? errno : 0;
    else if (!strcmp(word, "taillock"))
        return lock_by_tail_call(number) ? errno : 0;
    else if (!strcmp(word, "sysstrict"))
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, 0);
    else if (!strcmp(word, "isolate"))
        return unshare(CLONE_NEWIPC | CLONE_NEWNET);
    else if (!strcmp(word, "child"))
        return fork() ? (wait(0), exit(0), 0) : 0;
    else if (!strcmp(word, "title"))
        overwrite_environment(number);
    else if (!strcmp(word, "files"))
        return setrlimit(RLIMIT_NOFILE, &(struct rlimit){number, number});
    else if (!strcmp(word, "locked"))
        return locked_kilobytes();
    else if (!strcmp(word, "user"))
        return setgid(number) || setuid(number);
    else if (!strcmp(word, "daemon"))
        return daemon(1, 1);
    else if (!strcmp(word, "hide"))
        return prctl(PR_SET_DUMPABLE, 0);
    else if (!strcmp(word, "strict"))
        return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    else if (!strcmp(word, "forbid"))
        return forbid(number);
    else if (!strcmp(word, "exec"))
        return execv(*rest = "./service", rest);
    else if (!strcmp(word, "load"))
        return !!(library = dlmopen(number ? LM_ID_NEWLM : LM_ID_BASE, "./libplugin.so", RTLD_NOW));
    else if (!strcmp(word, "unload"))
        return dlclose(library);
    else if (!strcmp(word, "plugin"))
        return ((long (*)(long))dlsym(library, "plugin"))(number);
    else if (!strcmp(word, "quit"))
        syscall(SYS_exit, 0);
    else
        abort();
    return number;
}

static void answer(char *order)
{
    char *number = strchr(order, '=');
    order[strcspn(order, "=\n")] = 0;
    printf("%ld\n", obey(order, number ? atol(number + 1) : 0));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    char line[64];
    for (rest = argv + 1; *rest; rest++)
        answer(*rest);
    rest = argv;
    while (argc == 1 && fgets(line, sizeof line, stdin))
        answer(line);
    return 0;
}
