/* Preloaded, this stands in for a kernel with proc_mem.force_override=never: a write to
 * /proc/PID/mem fails where the process itself could not write. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset)
{
    char link[32], path[64] = "", last;
    int pid;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || sscanf(path, "/proc/%d/me%c", &pid, &last) != 2)
        return syscall(SYS_pwrite64, fd, bytes, count, offset);
    struct iovec here = {(void *)bytes, count}, there = {(void *)offset, count};
    ssize_t written = process_vm_writev(pid, &here, 1, &there, 1, 0);
    errno = EIO;
    return written;
}
