/* What the portable C needs from x86_64. */

/* The hooks save only the first sixteen general registers. APX adds sixteen more. */
#ifdef __clang__
#ifdef __EGPR__
#pragma clang attribute push(__attribute__((target("no-sse,no-mmx,no-egpr"))), apply_to = function)
#else
#pragma clang attribute push(__attribute__((target("no-sse,no-mmx"))), apply_to = function)
#endif
#define END_OF_RUNTIME _Pragma("clang attribute pop")
#else
#ifdef __APX_F__
#pragma GCC target("no-apxf")
#endif
#pragma GCC target("general-regs-only")
#define END_OF_RUNTIME
#endif

#ifdef TRTOOLS_EXECUTABLE
__asm__(".set .Lnever_unloaded, 1");
#endif

#define IS_NATIVE_TO_TRACEX 1
#define HAS_COUNTER 1
#define EPOCH_SHIFT 32
#define HAS_DOOR 1
#define HAS_LANE_TABLE 0
#define HOOKS_FIND_VALUES 1
#define CALLS_PUSH 1
#define THREAD_POINTER_MAY_FAULT 1
#define THREAD_POINTER_BIAS 0
#define SIGNATURE_MAY_DIFFER 0

enum {
	SYS_close = 3,
	SYS_mmap = 9,
	SYS_munmap = 11,
	SYS_rt_sigprocmask = 14,
	SYS_sched_yield = 24,
	SYS_mremap = 25,
	SYS_madvise = 28,
	SYS_shmget = 29,
	SYS_shmat = 30,
	SYS_shmctl = 31,
	SYS_getpid = 39,
	SYS_socket = 41,
	SYS_connect = 42,
	SYS_sendmsg = 46,
	SYS_recvmsg = 47,
	SYS_getsockopt = 55,
	SYS_shmdt = 67,
	SYS_getppid = 110,
	SYS_sigaltstack = 131,
	SYS_munlock = 150,
	SYS_prctl = 157,
	SYS_arch_prctl = 158,
	SYS_gettid = 186,
	SYS_futex = 202,
	SYS_clock_gettime = 228,
	SYS_getcpu = 309,
	SYS_process_vm_readv = 310,
	SYS_membarrier = 324,
	SYS_rseq = 334,
	RSEQ_SIGNATURE = 0x53053053,
	SIG_BLOCK = 0,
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

/* Maps a file from its start. The offset is the sixth argument, so the mark goes above the descriptor. */
static inline long map_file(word bytes, word protection, word flags, u32 file)
{
	long result = SYS_mmap;
	register word r10 __asm__("r10") = flags;
	register word r8 __asm__("r8") = file;
	__asm__ volatile("leaq 9f(%%rip), %%r9\n"
			 "shlq $32, %%r9\n"
			 "orq %%r9, %%r8\n"
			 "xorl %%r9d, %%r9d\n"
			 "syscall\n"
			 "9:"
			 : "+a"(result), "+r"(r8)
			 : "D"(0L), "S"(bytes), "d"(protection), "r"(r10)
			 : "rcx", "r9", "r11", "cc", "memory");
	return result;
}

/* Each of the two is an address and a length. The sixth argument must be 0, so the mark goes above the id. */
static inline long copy_from_thread(word tid, const word ours[2], const word theirs[2])
{
	long result = SYS_process_vm_readv;
	register word r10 __asm__("r10") = (word)theirs;
	register word r8 __asm__("r8") = 1;
	__asm__ volatile("leaq 9f(%%rip), %%r9\n"
			 "shlq $32, %%r9\n"
			 "orq %%r9, %%rdi\n"
			 "xorl %%r9d, %%r9d\n"
			 "syscall\n"
			 "9:"
			 : "+a"(result), "+D"(tid)
			 : "S"(ours), "d"(1L), "r"(r10), "r"(r8)
			 : "rcx", "r9", "r11", "cc", "memory");
	return result;
}

/* The hooks pass registers by their DWARF numbers, up to %xmm7. */
typedef u64 saved_register;
#define SAVED_REGISTERS 25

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

#define FIELD(type, name) [type##_##name] "i"(__builtin_offsetof(struct type, name))

/*
 * A restartable sequence. It takes effect only if the thread is still on the CPU, nothing has
 * been appended to the lane (not even a whole lap), and no signal handler has given the thread
 * a later order. The body finds the cursor in %rax and the lane at %rdx, and may jump to 4f to give up.
 */
#define RESTARTABLE(body, ...) \
	__asm__ volatile(".pushsection .data.rel.ro,\"aw\"\n" \
			 ".balign 32\n" \
			 "3: .quad 0, 1f, 2f - 1f, 4f\n" \
			 ".popsection\n" \
			 "leaq 3b(%%rip), %%rax\n" \
			 "movq %%rax, %c[rseq_section](%[rseq])\n" \
			 "1: movl %c[append_cpu](%[append]), %%eax\n" \
			 "cmpl %%eax, %c[rseq_cpu_id](%[rseq])\n" \
			 "jne 4f\n" \
			 "movq %c[append_buffer](%[append]), %%rdx\n" \
			 "movq %c[append_number](%[append]), %%rax\n" \
			 "cmpq %%rax, %c[buffer_number](%%rdx)\n" \
			 "jne 4f\n" \
			 "movq %c[append_thread](%[append]), %%rdx\n" \
			 "movl %c[append_order](%[append]), %%eax\n" \
			 "cmpl %%eax, %c[thread_order](%%rdx)\n" \
			 "jne 4f\n" \
			 "movq %c[append_lane](%[append]), %%rdx\n" \
			 "movq %c[append_cursor](%[append]), %%rax\n" \
			 "cmpq %%rax, %c[poollane_cursor](%%rdx)\n" \
			 "jne 4f\n" \
			 body \
			 "2: movl $1, %%eax\n" \
			 "jmp 5f\n" \
			 ".byte 0x0f, 0xb9, 0x3d\n" \
			 ".long 0x53053053\n" \
			 "4: xorl %%eax, %%eax\n" \
			 "5: movq $0, %c[rseq_section](%[rseq])\n" \
			 : "=&a"(done) \
			 : [append] "r"(append), [rseq] "r"(append->rseq), FIELD(rseq, section), \
			   FIELD(rseq, cpu_id), FIELD(append, cpu), FIELD(append, buffer), \
			   FIELD(append, number), FIELD(append, thread), FIELD(append, order), \
			   FIELD(append, lane), FIELD(append, cursor), FIELD(buffer, number), \
			   FIELD(thread, order), FIELD(poollane, cursor), FIELD(poollane, owner), __VA_ARGS__ \
			 : "rcx", "rdx", "cc", "memory")

/* Copies the 16 bytes at an offset from an operand's address to %rcx, and moves %rcx past them. */
#define COPY_SLOT(from, offset) \
	"movq " #offset "(%[" #from "]), %%rax\n" \
	"movq %%rax, (%%rcx)\n" \
	"movq 8+" #offset "(%[" #from "]), %%rax\n" \
	"movq %%rax, 8(%%rcx)\n" \
	"addq $16, %%rcx\n"

/*
 * Writes a record at offset `at` of the pool, after `buffer` if it begins one, and leaves the lane
 * without an owner. Slots that are left over in the buffer before are marked as a record would be.
 */
static inline int append_record(const struct append *append, char *pool, word at,
				const struct buffer *buffer, const struct record *record)
{
	int done;
	RESTARTABLE("movq $0, %c[poollane_owner](%%rdx)\n"
		    "leaq (%[pool],%[at]), %%rcx\n"
		    "testq %[buffer], %[buffer]\n"
		    "jz 7f\n"
		    "testw %%ax, %%ax\n"
		    "jz 6f\n"
		    "movl %[mark], %c[event_word](%[pool],%%rax)\n"
		    "6:\n" COPY_SLOT(buffer, 0)
		    "7:\n" COPY_SLOT(record, 0) COPY_SLOT(record, 16) COPY_SLOT(record, 32) COPY_SLOT(record, 48)
		    "movl %c[append_epoch](%[append]), %%eax\n"
		    "movl %%eax, %c[poollane_epoch](%%rdx)\n"
		    "subq %[pool], %%rcx\n"
		    "movq %%rcx, %c[poollane_cursor](%%rdx)\n",
		    [pool] "r"(pool), [at] "r"(at), [buffer] "r"(buffer), [record] "r"(record),
		    [mark] "i"(RECORD_EVENT), FIELD(event, word), FIELD(append, epoch), FIELD(poollane, epoch));
	return done;
}

/* Writes an event at the cursor, if `token` still owns the lane. */
static inline int append_event(const struct append *append, char *pool, u64 token, const struct event *event)
{
	int done;
	RESTARTABLE("cmpq %[token], %c[poollane_owner](%%rdx)\n"
		    "jne 4f\n"
		    "leaq (%[pool],%%rax), %%rcx\n" COPY_SLOT(event, 0)
		    "addq $16, %c[poollane_cursor](%%rdx)\n",
		    [token] "r"(token), [pool] "r"(pool), [event] "r"(event));
	return done;
}

/* Makes `token` the lane's owner. */
static inline int claim_lane(const struct append *append, u64 token)
{
	int done;
	RESTARTABLE("movq %[token], %c[poollane_owner](%%rdx)\n", [token] "r"(token));
	return done;
}
