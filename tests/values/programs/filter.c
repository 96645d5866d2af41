/* `filter [-e] COMMAND...` runs a command that process_vm_readv would kill. With -e, perf_event_open fails instead. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int fails = argc > 1 && !strcmp(argv[1], "-e");
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, fails ? SYS_perf_event_open : SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, fails ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}))
        return 125;
    execvp(argv[1 + fails], argv + 1 + fails);
    return 127;
}
