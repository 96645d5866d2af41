/* What the portable C needs from x86_64. */

/* The hooks save only the general registers. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("no-sse,no-mmx"))), apply_to = function)
#define END_OF_RUNTIME _Pragma("clang attribute pop")
#else
#pragma GCC target("general-regs-only")
#define END_OF_RUNTIME
#endif

#ifdef TRTOOLS_EXECUTABLE
__asm__(".set .Lnever_unloaded, 1");
#endif

#define HAS_LANES 1
#define HAS_COUNTER 1
#define THREAD_POINTER_MAY_FAULT 1

enum {
	SYS_mmap = 9,
	SYS_rt_sigprocmask = 14,
	SYS_sched_yield = 24,
	SYS_madvise = 28,
	SYS_shmget = 29,
	SYS_shmat = 30,
	SYS_shmctl = 31,
	SYS_getpid = 39,
	SYS_shmdt = 67,
	SYS_prctl = 157,
	SYS_arch_prctl = 158,
	SYS_gettid = 186,
	SYS_futex = 202,
	SYS_clock_gettime = 228,
	SYS_getcpu = 309,
	SYS_rseq = 334,
	RSEQ_SIGNATURE = 0x53053053,
	SIG_SETMASK = 2,
	SIGNAL_SET_BYTES = 8,
	MAP_ANONYMOUS = 0x20,
	ETIMEDOUT = 110,
};

/*
 * Returns minus the error number on failure; errno is never touched. None of these calls
 * uses its sixth argument, so that carries a mark by which `tracex --syscalls` knows to
 * leave the call out.
 */
static inline long system_call(long number, word a, word b, word c, word d, word e)
{
	register word r10 __asm__("r10") = d;
	register word r8 __asm__("r8") = e;
	__asm__ volatile("leaq 9f(%%rip), %%r9\n"
			 "shlq $12, %%r9\n"
			 "syscall\n"
			 "9:"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
			 : "rcx", "r9", "r11", "memory");
	return number;
}

static inline int has_thread_pointer(void)
{
	enum { ARCH_GET_FS = 0x1003 };
	word base = 0;
	system_call(SYS_arch_prctl, ARCH_GET_FS, (word)&base, 0, 0, 0);
	return base != 0;
}

static inline char *thread_pointer(void)
{
	char *pointer;
	__asm__("movq %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

/* The offsets at which musl and glibc keep the thread's id, and then 0 to end the list. */
static inline long likely_tid_offset(u32 attempt)
{
	return attempt == 0 ? 48 : attempt == 1 ? 720 : 0;
}

static inline u64 read_counter(void)
{
	u32 low, high;
	__asm__ volatile("rdtsc" : "=a"(low), "=d"(high) : : "memory");
	return (u64)high << 32 | low;
}

static inline int has_cpu_register(void)
{
	u32 leaf = 0x80000001, features;
	/* Volatile stops the compiler from moving cpuid, a microsecond in a VM, to every event. */
	__asm__ volatile("cpuid" : "+a"(leaf), "=d"(features) : : "rbx", "rcx");
	return features >> 27 & 1;
}

/* Linux keeps the CPU's number in the low bits of rdtscp's third result. */
static inline u32 read_cpu_register(void)
{
	u32 value;
	__asm__ volatile("rdtscp" : "=c"(value) : : "rax", "rdx");
	return value & 0xfff;
}

struct rseq {
	u32 cpu_id_start;
	u32 cpu_id;
	u64 section;
};

/*
 * A restartable sequence. It takes effect only if the thread is still on `cpu`,
 * nothing was appended to the lane since it read `cursor`, and no signal
 * handler has given the thread a later `order`.
 */
#define RESTARTABLE(body, ...) \
	__asm__ volatile(".pushsection .data.rel.ro,\"aw\"\n" \
			 ".balign 32\n" \
			 "3: .quad 0, 1f, 2f - 1f, 4f\n" \
			 ".popsection\n" \
			 "leaq 3b(%%rip), %%rax\n" \
			 "movq %%rax, %[section]\n" \
			 "1: cmpl %[cpu], %[cpu_now]\n" \
			 "jne 4f\n" \
			 "cmpl %[cursor], %[cursor_now]\n" \
			 "jne 4f\n" \
			 "cmpl %[order], %[order_now]\n" \
			 "jne 4f\n" \
			 body \
			 "2: movl $1, %%eax\n" \
			 "jmp 5f\n" \
			 ".byte 0x0f, 0xb9, 0x3d\n" \
			 ".long 0x53053053\n" \
			 "4: xorl %%eax, %%eax\n" \
			 "5: movq $0, %[section]\n" \
			 : "=&a"(done), [section] "=m"(rseq->section) \
			 : [cpu] "r"(cpu), [cpu_now] "m"(rseq->cpu_id), [cursor] "r"(cursor), \
			   [cursor_now] "m"(lane->cursor), [order] "r"(order), \
			   [order_now] "m"(thread->order), [owner] "m"(lane->owner), __VA_ARGS__ \
			 : "rcx", "rdx", "cc", "memory")

/* Appends a record, and leaves the lane without an owner. */
static inline int append_record(struct rseq *rseq, u32 cpu, struct lane *lane, u32 cursor,
				struct thread *thread, u32 order, const struct record *record)
{
	int done;
	RESTARTABLE("movq $0, %[owner]\n"
		    "movl (%[record]), %%eax\n"
		    "movl %%eax, %[epoch]\n"
		    "xorl %%ecx, %%ecx\n"
		    "6: leal (%q[cursor],%%rcx), %%edx\n"
		    "andl %[wrap], %%edx\n"
		    "movq (%[record],%%rcx), %%rax\n"
		    "movq %%rax, (%[events],%%rdx)\n"
		    "addl $8, %%ecx\n"
		    "cmpl %[size], %%ecx\n"
		    "jb 6b\n"
		    "addl %[cursor], %%ecx\n"
		    "movl %%ecx, %[cursor_now]\n",
		    [record] "r"(record), [events] "r"(lane->events), [epoch] "m"(lane->epoch),
		    [wrap] "i"(LANE_BYTES - 1), [size] "i"(sizeof *record));
	return done;
}

/* Makes the thread the lane's owner. */
static inline int claim_lane(struct rseq *rseq, u32 cpu, struct lane *lane, u32 cursor,
			     struct thread *thread, u32 order, u64 token)
{
	int done;
	RESTARTABLE("movq %[token], %[owner]\n", [token] "r"(token));
	return done;
}
