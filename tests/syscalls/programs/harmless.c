// Makes every system call under a filter that keeps the kernel from running any.
//   harmless values   with all arguments equal, for many small values and single bits
//   harmless once     with all arguments 0
//   harmless noise    with arguments that point into random bytes; every call "succeeds"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LAST_CALL = 480, NOISE_BYTES = 1 << 16 };

static int is_left_out(long number) {
    // The two calls of uprobes pass every filter, and kill whoever else makes them.
    return number == SYS_exit_group || number == SYS_exit || number == 335 || number == 336;
}

static int refuse_all_but_exit(unsigned error) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static uint64_t next(void) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static uint64_t any_word(const uint64_t *noise) {
    switch (next() % 5) {
    case 0: return next();
    case 1: return next() % 40;
    case 2: return (uintptr_t)noise + NOISE_BYTES - next() % 64;
    default: return (uintptr_t)(noise + next() % (NOISE_BYTES / 8));
    }
}

int main(int argc, char **argv) {
    int is_noise = argc > 1 && !strcmp(argv[1], "noise");
    int rounds = argc > 1 && !strcmp(argv[1], "once") ? 1 : 44;
    // Low, so that a pointer is also a plausible length; a hole follows it.
    uint64_t *noise = mmap((void *)(1L << 32), NOISE_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (noise == MAP_FAILED || refuse_all_but_exit(is_noise ? 0 : EDOM))
        return 1;
    for (size_t i = 0; i < NOISE_BYTES / 8; i++)
        noise[i] = any_word(noise);
    for (long number = 0; number <= LAST_CALL; number++) {
        if (is_left_out(number) || (number > 340 && number < 424))
            continue;
        for (int round = 0; is_noise && round < 12; round++)
            syscall(number, any_word(noise), any_word(noise), any_word(noise), any_word(noise),
                    any_word(noise), any_word(noise));
        for (int round = 0; !is_noise && round < rounds; round++) {
            long value = round < 18 ? round : 1L << (round - 13);
            syscall(number, value, value, value, value, value, value);
        }
    }
    _exit(0);
}
