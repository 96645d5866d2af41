/* The probed instruction faults: 3 times it is retried, and 3 times abandoned. */
#include "check.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

long work(long *);
__asm__(".text\n.globl work\n.type work, @function\n"
        "work: mov (%rdi), %rax; ret\n.size work, . - work");

static long *page;
static sigjmp_buf landing;

static void on_fault(int number, siginfo_t *info, void *context) {
  greg_t place = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  CHECK(number == SIGSEGV && place == (greg_t)work);
  if (!info->si_addr)
    siglongjmp(landing, 1);
  mprotect(page, 4096, PROT_READ);
}

int main(void) {
  page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, 0);
  for (volatile int i = 0; i < 3; i++) {
    mprotect(page, 4096, PROT_NONE);
    CHECK(work(page) == 0);
    if (!sigsetjmp(landing, 1))
      work(0);
  }
  puts("ok");
}
