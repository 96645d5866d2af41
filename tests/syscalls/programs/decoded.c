// Calls whose lines stand in decoded.txt, between two calls of getppid.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALL(name, ...) syscall(SYS_##name, __VA_ARGS__)

static void files(char *edge) {
    char buffer[256];
    CALL(openat, AT_FDCWD, "new", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
    CALL(write, 3, "tab\t\"nul\0\x7f\xff and the rest, which takes a second row\n", 51L);
    CALL(lseek, 3, -4L, SEEK_END);
    CALL(read, 3, buffer, 100L);
    CALL(pwrite64, 3, "x", 1L, 5000000000L);
    CALL(fcntl, 3, F_SETFL, O_APPEND | O_NONBLOCK);
    CALL(fcntl, 3, F_GETFD, 77);
    CALL(fcntl, 3, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 2, .l_len = 3});
    CALL(fchown, 3, -1, -1);
    CALL(close, 3);
    CALL(symlink, "line\nbreak \033[2J \"\\ é \xff \xc2\x9b \xe2\x80\xae", "link");
    CALL(readlink, "link", buffer, 6);
    CALL(access, "link", R_OK | X_OK);
    CALL(openat2, -5, "x", &(struct open_how){.flags = O_PATH, .resolve = RESOLVE_BENEATH}, 24L);
    CALL(open, "absent", O_WRONLY | 0x10000000, 0777);
    CALL(chdir, 16L);
    CALL(chdir, edge - 3);
    CALL(write, -1, edge - 2, 5L);
    CALL(fstat, -1, buffer);
    CALL(mkdir, "folder", 0755);
    CALL(unlinkat, AT_FDCWD, "folder", AT_REMOVEDIR);
    CALL(umask, 027);
    CALL(umask, 0);
}

static void sockets(void) {
    struct sockaddr_in four = {AF_INET, htons(80), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_in6 six = {AF_INET6, htons(443), 0, IN6ADDR_LOOPBACK_INIT, 0};
    struct sockaddr_un path = {AF_UNIX, "socket"}, hidden = {AF_UNIX, "\0a\0b"};
    CALL(connect, -1, &four, sizeof four);
    CALL(connect, -1, &four, 5);
    CALL(connect, -1, &six, sizeof six);
    CALL(connect, -1, &hidden, 6);
    CALL(bind, -1, &(struct sockaddr_nl){.nl_family = AF_NETLINK, .nl_groups = 17}, 12);
    CALL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    CALL(bind, 3, &path, sizeof path);
    CALL(getsockname, 3, &path, &(int){5});
    CALL(setsockopt, 3, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, 4);
    CALL(socketpair, AF_UNIX, SOCK_STREAM, 0, (int[2]){0});

    struct { struct cmsghdr header; int fd; } rights = {{20, SOL_SOCKET, SCM_RIGHTS}, 3};
    char first[2], second[9];
    struct iovec out[] = {{"abc", 3}, {"de", 2}}, in[] = {{first, 2}, {second, 9}};
    struct msghdr message = {NULL, 0, out, 2, &rights, sizeof rights, 0};
    CALL(sendmsg, 4, &message, MSG_NOSIGNAL);
    CALL(poll, (struct pollfd[]){{5, POLLIN | POLLPRI, 0}, {-1, POLLOUT, 0}}, 2, 0);
    CALL(select, 6, &(long){1 << 4 | 1 << 5}, NULL, NULL, &(struct timeval){1, 2});
    CALL(epoll_create1, EPOLL_CLOEXEC);
    struct epoll_event events[2] = {{EPOLLIN | EPOLLET, {.u64 = 0xabc}}};
    CALL(epoll_ctl, 6, EPOLL_CTL_ADD, 5, events);
    CALL(epoll_wait, 6, events, 2, -1);
    CALL(readv, 5, in, 2);
}

static void processes(void) {
    unsigned long few = 1UL << (SIGINT - 1) | 1UL << 34, most = ~few;
    CALL(rt_sigprocmask, SIG_SETMASK, &few, NULL, 8L);
    CALL(rt_sigprocmask, SIG_UNBLOCK, &most, &few, 8L);
    CALL(rt_sigaction, SIGUSR2, (long[]){(long)SIG_IGN, SA_RESTART, 0, 1}, NULL, 8L);
    CALL(prlimit64, 0, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
    CALL(mmap, NULL, 0L, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0L);
    CALL(clone, CLONE_SIGHAND | CLONE_FS | SIGCHLD, NULL, NULL, NULL, NULL);
    CALL(wait4, -1, NULL, WNOHANG | __WALL, NULL);
    syscall(999, 1L, 2L, 3L, 4L, 5L, -1L);
    syscall(0x40000000 | 998, 1L, 2L, 3L, 4L, 5L, 6L);
}

int main(void) {
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 4096, 4096);
    memcpy(pages + 4093, "end", 3);
    for (int fd = 3; fd < 10; fd++)
        close(fd);
    CALL(umask, 022);
    getppid();
    files(pages + 4096);
    sockets();
    processes();
    getppid();
    return 0;
}
