// Does as its arguments say, or without any, as each line of its input says;
// then it answers each with a line.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t handled;
static sigset_t held;

static int nest(int depth) {
    return depth ? nest(depth - 1) + 1 : 0;
}

static void count_signal(int signal) {
    (void)signal;
    handled++;
}

// Each call can be told from all others by its offset.
static void *mark(void *count) {
    for (long i = 0; i < (long)count; i++)
        lseek(-1, i, SEEK_SET);
    return NULL;
}

static void *linger(void *unused) {
    for (;;)
        pause();
    return unused;
}

static void *churn(void *unused) {
    for (;; raise(SIGURG))
        mark((void *)1);
    return unused;
}

static void *replace(void *unused) {
    execl("/bin/sh", "sh", "-c", "exit 7", (char *)NULL);
    return unused;
}

static void await_sleep_or_end(int pid) {
    char path[64], state = 0;
    sprintf(path, "/proc/%d/stat", pid);
    for (FILE *file; state != 'S' && state != 'Z' && (file = fopen(path, "r")); fclose(file))
        (void)!fscanf(file, "%*d %*s %c", &state);
}

// Waits for a pipe to close, while a child sends it a signal and ends.
static int is_wait_interrupted(int signal) {
    int ends[2], poller = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {0}};
    (void)!pipe(ends);
    epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event);
    int parent = getpid();
    if (fork() == 0) {
        await_sleep_or_end(parent);
        kill(parent, signal);
        // If the signal woke the parent, the pipe stays open until it has dealt with that.
        await_sleep_or_end(parent);
        _exit(0);
    }
    close(ends[1]);
    return epoll_wait(poller, &event, 1, -1) < 0;
}

static void act(const char *order) {
    const char *equals = strchr(order, '=');
    long number = equals ? atol(equals + 1) : 0;
    pthread_t threads[4];
#define IS(word) (!strncmp(order, word, sizeof word - 1))
    if (IS("mark")) {
        mark((void *)number);
    } else if (IS("threads")) {
        for (int i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, mark, (void *)number);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    } else if (IS("linger")) {
        pthread_create(threads, NULL, linger, NULL);
    } else if (IS("churn")) {
        for (int i = 0; i < 8; i++)
            pthread_create(threads, NULL, churn, NULL);
    } else if (IS("exec")) {
        pthread_create(threads, NULL, replace, NULL);
        linger(NULL);
    } else if (IS("fork")) {
        if (fork() == 0)
            _exit(mark((void *)number) != NULL);
        wait(NULL);
    } else if (IS("access")) {
        (void)!access(equals + 1, F_OK);
    } else if (IS("rename")) {
        (void)!rename("short", equals + 1);
    } else if (IS("catch")) {
        sigaction(number, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL);
    } else if (IS("queue")) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        for (int i = 0; i < 3; i++)
            sigqueue(getpid(), number, (union sigval){0});
        sigprocmask(SIG_UNBLOCK, &all, NULL);
    } else if (IS("epoll")) {
        exit(is_wait_interrupted(number));
    } else if (IS("hold")) {
        sigaddset(&held, number);
        sigprocmask(SIG_BLOCK, &held, NULL);
    } else if (IS("take")) {
        while (sigtimedwait(&held, NULL, &(struct timespec){0, 0}) > 0)
            handled++;
    } else if (IS("nest")) {
        nest(number);
    } else if (IS("raise")) {
        raise(number);
    } else if (IS("crash")) {
        *(volatile int *)number = 0;
    } else if (IS("public")) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    } else if (IS("nonblock")) {
        fcntl(2, F_SETFL, O_NONBLOCK);
    } else if (IS("exit")) {
        exit(number);
    }
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        act(argv[i]);
    char line[8192];
    while (argc == 1 && fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = 0;
        act(line);
        printf("%d\n", strcmp(line, "pid") ? handled : getpid());
        fflush(stdout);
    }
    return handled;
}
