/* The trtools runtime. MIT OR Apache-2.0. */
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64 __attribute__((aligned(8)));
typedef unsigned long word;
#define VARIABLE "TRTOOLS_RECORDING="
#define MAGIC 0x74727274u
#define LAYOUT 0x1u
#define MASK_BYTES 0x80000u
#define BUFFER_BYTES 0x10000u
#define LANE_BYTES 0x400000u
#define QUEUE_RECORDS 0x8000u
#define THREAD_SLOTS 0x10000u
#define HOMES 0x400u
#define OPTION_DROP 0x1u
#define OPTION_NO_COUNTER 0x2u
#define COLLECTOR_ALIVE 0x3fffffffu
#define NAPPING 0x1u
#define ASLEEP 0x2u
#define KIND_BITS 0x2u
#define ENTER 0x0u
#define EXIT 0x1u
#define TAIL 0x2u
#define JUMP 0x3u
#define STACK_BITS 0x28u
#define RECORD_EVENT 0x2u
#define RECORD_HELLO 0x64u
#define RECORD_SNAPSHOT 0x65u
#define RECORD_PAUSE 0x66u
#define RECORD_SYSCALL_ENTRY 0x67u
#define RECORD_SYSCALL_EXIT 0x68u
#define RECORD_THREAD_NAME 0x69u
#define RECORD_THREAD_END 0x6au
#define DETAIL_CPU 0xffffu
#define DETAIL_NANOSECONDS 0x10000u
#define DETAIL_RESUMES_SHIFT 0x14u
#define SLOT_FREE 0x0u
#define SLOT_WRITING 0x1u
#define SLOT_DONE 0x2u
#define SLOT_PASSED 0x3u
#define ANSWER_TRACE 0x1u
#define ANSWER_IGNORE 0x2u
#define CAUTION_HIDDEN_CHILDREN 0x1u
struct event {
	u64 place;
	u32 time;
	u32 word;
};
_Static_assert(sizeof(struct event) == 16, "layout");
struct record {
	u32 epoch;
	u32 order;
	u32 state;
	u32 kind;
	u32 tid;
	u32 pid;
	u32 image;
	u32 lost;
	u64 thread_pointer;
	u32 details;
	u32 spare;
	struct event event;
};
_Static_assert(sizeof(struct record) == 64, "layout");
struct thread {
	u32 lane;
	u32 order;
	u32 lost;
	u32 tid;
};
_Static_assert(sizeof(struct thread) == 16, "layout");
struct lane {
	u64 owner;
	u32 cursor;
	u32 epoch;
	u32 apart[60];
	u32 drained;
	u32 rest_of_page[959];
	struct event events[262144];
};
_Static_assert(sizeof(struct lane) == 4198400, "layout");
struct shared {
	u32 magic;
	u32 cookie;
	u32 layout;
	u32 mismatched;
	u32 collector;
	u32 options;
	u32 cpus;
	u32 apart0[25];
	u64 now;
	u32 apart1[30];
	u32 sequence;
	u32 queue_head;
	u32 apart2[30];
	u32 queue_tail;
	u32 doorbell;
	u32 waiting;
	u32 rest_of_page[925];
	u64 homes[1024];
	struct thread threads[65536];
	struct record queue[32768];
};
_Static_assert(sizeof(struct shared) == 3158016, "layout");
struct hello {
	u32 answer;
	u32 cookie;
	u32 table_bytes;
	u32 mask_bytes;
	u32 cautions;
	u32 narrow_place;
	u64 address;
	u32 name[4];
};
_Static_assert(sizeof(struct hello) == 48, "layout");
struct module {
	u32 magic;
	u32 layout;
	u64 address;
	u64 table;
	u64 table_end;
	u64 mask;
	u64 hot;
	u32 segment;
	u32 cookie;
	u32 mask_bytes;
	u32 cautions;
};
_Static_assert(sizeof(struct module) == 64, "layout");
struct hot {
	u64 rseq;
	u64 tid;
	u64 token;
	u64 lanes;
	u32 cpus;
	u32 pid;
	u32 stale_tid;
	u32 spare;
	u32 spawning[256];
};
_Static_assert(sizeof(struct hot) == 1072, "layout");
#if 0
#elif defined(__x86_64__) && defined(__LP64__) && defined(__linux__)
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
 * Returns minus the error number on failure; errno is never touched. The sixth
 * argument, which none of these calls heeds, tells `tracex --syscalls` to leave it out.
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

/* Where musl and glibc keep the thread's id, the smaller structure first; then 0. */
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
	/* Volatile, or it is hoisted; in a virtual machine it takes a microsecond. */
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
__asm__(
	".set .LMAGIC, 0x74727274\n"
	".set .LLAYOUT, 0x1\n"
	".set .LMASK_BYTES, 0x80000\n"
	".set .LBUFFER_BYTES, 0x10000\n"
	".set .LLANE_BYTES, 0x400000\n"
	".set .LQUEUE_RECORDS, 0x8000\n"
	".set .LTHREAD_SLOTS, 0x10000\n"
	".set .LHOMES, 0x400\n"
	".set .LOPTION_DROP, 0x1\n"
	".set .LOPTION_NO_COUNTER, 0x2\n"
	".set .LCOLLECTOR_ALIVE, 0x3fffffff\n"
	".set .LNAPPING, 0x1\n"
	".set .LASLEEP, 0x2\n"
	".set .LKIND_BITS, 0x2\n"
	".set .LENTER, 0x0\n"
	".set .LEXIT, 0x1\n"
	".set .LTAIL, 0x2\n"
	".set .LJUMP, 0x3\n"
	".set .LSTACK_BITS, 0x28\n"
	".set .LRECORD_EVENT, 0x2\n"
	".set .LRECORD_HELLO, 0x64\n"
	".set .LRECORD_SNAPSHOT, 0x65\n"
	".set .LRECORD_PAUSE, 0x66\n"
	".set .LRECORD_SYSCALL_ENTRY, 0x67\n"
	".set .LRECORD_SYSCALL_EXIT, 0x68\n"
	".set .LRECORD_THREAD_NAME, 0x69\n"
	".set .LRECORD_THREAD_END, 0x6a\n"
	".set .LDETAIL_CPU, 0xffff\n"
	".set .LDETAIL_NANOSECONDS, 0x10000\n"
	".set .LDETAIL_RESUMES_SHIFT, 0x14\n"
	".set .LSLOT_FREE, 0x0\n"
	".set .LSLOT_WRITING, 0x1\n"
	".set .LSLOT_DONE, 0x2\n"
	".set .LSLOT_PASSED, 0x3\n"
	".set .LANSWER_TRACE, 0x1\n"
	".set .LANSWER_IGNORE, 0x2\n"
	".set .LCAUTION_HIDDEN_CHILDREN, 0x1\n"
	".set .Levent_size, 16\n"
	".set .Levent_place, 0\n"
	".set .Levent_time, 8\n"
	".set .Levent_word, 12\n"
	".set .Lrecord_size, 64\n"
	".set .Lrecord_epoch, 0\n"
	".set .Lrecord_order, 4\n"
	".set .Lrecord_state, 8\n"
	".set .Lrecord_kind, 12\n"
	".set .Lrecord_tid, 16\n"
	".set .Lrecord_pid, 20\n"
	".set .Lrecord_image, 24\n"
	".set .Lrecord_lost, 28\n"
	".set .Lrecord_thread_pointer, 32\n"
	".set .Lrecord_details, 40\n"
	".set .Lrecord_spare, 44\n"
	".set .Lrecord_event, 48\n"
	".set .Lthread_size, 16\n"
	".set .Lthread_lane, 0\n"
	".set .Lthread_order, 4\n"
	".set .Lthread_lost, 8\n"
	".set .Lthread_tid, 12\n"
	".set .Llane_size, 4198400\n"
	".set .Llane_owner, 0\n"
	".set .Llane_cursor, 8\n"
	".set .Llane_epoch, 12\n"
	".set .Llane_apart, 16\n"
	".set .Llane_drained, 256\n"
	".set .Llane_rest_of_page, 260\n"
	".set .Llane_events, 4096\n"
	".set .Lshared_size, 3158016\n"
	".set .Lshared_magic, 0\n"
	".set .Lshared_cookie, 4\n"
	".set .Lshared_layout, 8\n"
	".set .Lshared_mismatched, 12\n"
	".set .Lshared_collector, 16\n"
	".set .Lshared_options, 20\n"
	".set .Lshared_cpus, 24\n"
	".set .Lshared_apart0, 28\n"
	".set .Lshared_now, 128\n"
	".set .Lshared_apart1, 136\n"
	".set .Lshared_sequence, 256\n"
	".set .Lshared_queue_head, 260\n"
	".set .Lshared_apart2, 264\n"
	".set .Lshared_queue_tail, 384\n"
	".set .Lshared_doorbell, 388\n"
	".set .Lshared_waiting, 392\n"
	".set .Lshared_rest_of_page, 396\n"
	".set .Lshared_homes, 4096\n"
	".set .Lshared_threads, 12288\n"
	".set .Lshared_queue, 1060864\n"
	".set .Lhello_size, 48\n"
	".set .Lhello_answer, 0\n"
	".set .Lhello_cookie, 4\n"
	".set .Lhello_table_bytes, 8\n"
	".set .Lhello_mask_bytes, 12\n"
	".set .Lhello_cautions, 16\n"
	".set .Lhello_narrow_place, 20\n"
	".set .Lhello_address, 24\n"
	".set .Lhello_name, 32\n"
	".set .Lmodule_size, 64\n"
	".set .Lmodule_magic, 0\n"
	".set .Lmodule_layout, 4\n"
	".set .Lmodule_address, 8\n"
	".set .Lmodule_table, 16\n"
	".set .Lmodule_table_end, 24\n"
	".set .Lmodule_mask, 32\n"
	".set .Lmodule_hot, 40\n"
	".set .Lmodule_segment, 48\n"
	".set .Lmodule_cookie, 52\n"
	".set .Lmodule_mask_bytes, 56\n"
	".set .Lmodule_cautions, 60\n"
	".set .Lhot_size, 1072\n"
	".set .Lhot_rseq, 0\n"
	".set .Lhot_tid, 8\n"
	".set .Lhot_token, 16\n"
	".set .Lhot_lanes, 24\n"
	".set .Lhot_cpus, 32\n"
	".set .Lhot_pid, 36\n"
	".set .Lhot_stale_tid, 40\n"
	".set .Lhot_spare, 44\n"
	".set .Lhot_spawning, 48\n"
	".pushsection .text\n"
	".macro TR_BEGIN name\n"
	".weak	\\name\n"
	".hidden	\\name\n"
	".type	\\name, @function\n"
	".balign	64\n"
	"\\name:\n"
	".cfi_startproc\n"
	".endm\n"
	".macro TR_END name\n"
	".cfi_endproc\n"
	".size	\\name, .-\\name\n"
	".endm\n"
	".balign 16\n"
	".type _trcall, @function\n"
	"_trcall:\n"
	".cfi_startproc\n"
	"pushq	%rbp\n"
	".cfi_def_cfa_offset 16\n"
	".cfi_offset %rbp, -16\n"
	"movq	%rsp, %rbp\n"
	".cfi_def_cfa_register %rbp\n"
	"pushq	%r8\n"
	"pushq	%r9\n"
	"pushq	%r10\n"
	"pushq	%r11\n"
	"andq	$-16, %rsp\n"
	"call	*%rax\n"
	"movq	-8(%rbp), %r8\n"
	"movq	-16(%rbp), %r9\n"
	"movq	-24(%rbp), %r10\n"
	"movq	-32(%rbp), %r11\n"
	"leave\n"
	".cfi_def_cfa %rsp, 8\n"
	".cfi_restore %rbp\n"
	"ret\n"
	"TR_END	_trcall\n"
	".macro TR_SAVE\n"
	"movq	%rax, -8(%rsp)\n"
	"movq	%rcx, -16(%rsp)\n"
	"movq	%rdx, -24(%rsp)\n"
	"movq	%rsi, -32(%rsp)\n"
	"movq	%rdi, -40(%rsp)\n"
	".endm\n"
	".macro TR_RESTORE\n"
	"movq	-8(%rsp), %rax\n"
	"movq	-16(%rsp), %rcx\n"
	"movq	-24(%rsp), %rdx\n"
	"movq	-32(%rsp), %rsi\n"
	"movq	-40(%rsp), %rdi\n"
	".endm\n"
	".macro TR_CALL function\n"
	"leaq	\\function(%rip), %rax\n"
	"subq	$40, %rsp\n"
	".cfi_def_cfa_offset 48\n"
	"call	_trcall\n"
	"addq	$40, %rsp\n"
	".cfi_def_cfa_offset 8\n"
	".endm\n"
	".macro TR_HOOK name, kind, pushed, code\n"
	"TR_BEGIN \\name\n"
	"TR_SAVE\n"
	"movq	_trmodule+.Lmodule_hot(%rip), %rdx\n"
	"testq	%rdx, %rdx\n"
	"jz	.L\\name\\()_slow\n"
	"movq	.Lhot_rseq(%rdx), %rsi\n"
	"testq	%rsi, %rsi\n"
	"jz	.L\\name\\()_slow\n"
	"leaq	.L\\name\\()_section(%rip), %rax\n"
	"movq	%rax, %fs:8(%rsi)\n"
	".L\\name\\()_start:\n"
	"movl	%fs:4(%rsi), %ecx\n"
	"cmpl	.Lhot_cpus(%rdx), %ecx\n"
	"jae	.L\\name\\()_abort\n"
	"imulq	$.Llane_size, %rcx, %rcx\n"
	"addq	.Lhot_lanes(%rdx), %rcx\n"
	"movq	.Lhot_tid(%rdx), %rax\n"
	"movl	%fs:(%rax), %eax\n"
	"addq	.Lhot_token(%rdx), %rax\n"
	"cmpq	%rax, .Llane_owner(%rcx)\n"
	"jne	.L\\name\\()_abort\n"
	"movl	.Llane_cursor(%rcx), %edi\n"
	"testl	$.LBUFFER_BYTES-1, %edi\n"
	"jz	.L\\name\\()_abort\n"
	"movq	.Lhot_lanes(%rdx), %rax\n"
	"movq	.Lshared_now-.Lshared_size(%rax), %rax\n"
	"movq	%rax, %rdx\n"
	"shrq	$32, %rdx\n"
	"testq	%rax, %rax\n"
	"jnz	.L\\name\\()_stamped\n"
	"rdtsc\n"
	".L\\name\\()_stamped:\n"
	"cmpl	%edx, .Llane_epoch(%rcx)\n"
	"jne	.L\\name\\()_abort\n"
	"movl	%edi, %edx\n"
	"andl	$.LLANE_BYTES-1, %edx\n"
	"prefetchw .Llane_events+1024(%rcx,%rdx)\n"
	"leaq	8+\\pushed(%rsp), %rsi\n"
	"movq	%rsi, .Llane_events+.Levent_place(%rcx,%rdx)\n"
	".if \\code >= 0\n"
	"movl	\\code(%rsp), %esi\n"
	"movl	%esi, .Llane_events+.Levent_place+.LSTACK_BITS/8(%rcx,%rdx)\n"
	".endif\n"
	"movl	%eax, .Llane_events+.Levent_time(%rcx,%rdx)\n"
	"movl	8(%rsp), %eax\n"
	".if \\kind\n"
	"addl	$\\kind, %eax\n"
	".endif\n"
	"movl	%eax, .Llane_events+.Levent_word(%rcx,%rdx)\n"
	"addl	$16, %edi\n"
	"movl	%edi, .Llane_cursor(%rcx)\n"
	".L\\name\\()_committed:\n"
	".ifndef .Lnever_unloaded\n"
	"movq	_trrseq(%rip), %rsi\n"
	"movq	$0, %fs:8(%rsi)\n"
	".endif\n"
	".L\\name\\()_return:\n"
	"TR_RESTORE\n"
	"ret	$\\pushed\n"
	".byte	0x0f, 0xb9, 0x3d\n"
	".long	0x53053053\n"
	".L\\name\\()_abort:\n"
	"movq	_trrseq(%rip), %rsi\n"
	"movq	$0, %fs:8(%rsi)\n"
	".L\\name\\()_slow:\n"
	"movl	8(%rsp), %edi\n"
	"addl	$\\kind, %edi\n"
	"leaq	8+\\pushed(%rsp), %rsi\n"
	".if \\code >= 0\n"
	"movq	\\code(%rsp), %rdx\n"
	".endif\n"
	"TR_CALL	_trrecord\n"
	"jmp	.L\\name\\()_return\n"
	"TR_END	\\name\n"
	".pushsection .data.rel.ro, \"aw\"\n"
	".balign	32\n"
	".L\\name\\()_section:\n"
	".quad	0, .L\\name\\()_start, .L\\name\\()_committed-.L\\name\\()_start, .L\\name\\()_abort\n"
	".popsection\n"
	".endm\n"
	"TR_HOOK _trentry, .LENTER, 8, 0\n"
	"TR_HOOK _trexit, .LEXIT, 8, -1\n"
	"TR_HOOK _trjump, .LJUMP, 16, 16\n"
	".macro TR_NOTICE name, function\n"
	"TR_BEGIN \\name\n"
	"TR_SAVE\n"
	"TR_CALL	\\function\n"
	"TR_RESTORE\n"
	"ret\n"
	"TR_END	\\name\n"
	".endm\n"
	"TR_NOTICE _trvfork, _trbefore_vfork\n"
	"TR_NOTICE _trclone, _trbefore_clone\n"
	"TR_NOTICE _trspawned, _trafter_spawn\n"
	".popsection\n"
);
#elif defined(__mips__) && __mips >= 2 && defined(_MIPS_SIM) && defined(__linux__)
/* What the portable C needs from MIPS: o32, n32 and n64, in either byte order. */

#define END_OF_RUNTIME
#define THREAD_POINTER_MAY_FAULT 0
#define HAS_LANES 0
/* The cycle counter has 32 bits and differs between cores. The vDSO uses it where it is sound. */
#define HAS_COUNTER 0

#if _MIPS_SIM == _ABIO32
#define NUMBER(o32, n32, n64) (4000 + o32)
#elif _MIPS_SIM == _ABIN32
#define NUMBER(o32, n32, n64) (6000 + n32)
#else
#define NUMBER(o32, n32, n64) (5000 + n64)
#endif

/* Before Linux 5.1, o32 has shared memory only as operations of one call. */
#define IPC 1000

enum {
	SYS_mmap = NUMBER(90, 9, 9),
	SYS_rt_sigprocmask = NUMBER(195, 14, 14),
	SYS_sched_yield = NUMBER(162, 23, 23),
	SYS_madvise = NUMBER(218, 27, 27),
	SYS_shmget = NUMBER(IPC + 23, 28, 28),
	SYS_shmat = NUMBER(IPC + 21, 29, 29),
	SYS_shmctl = NUMBER(IPC + 24, 30, 30),
	SYS_shmdt = NUMBER(IPC + 22, 65, 65),
	SYS_getpid = NUMBER(20, 38, 38),
	SYS_prctl = NUMBER(192, 153, 153),
	SYS_gettid = NUMBER(222, 178, 178),
	SYS_futex = NUMBER(238, 194, 194),
	SYS_clock_gettime = NUMBER(263, 226, 222),
	SYS_getcpu = NUMBER(312, 275, 271),
	SIG_SETMASK = 3,
	SIGNAL_SET_BYTES = 16,
	MAP_ANONYMOUS = 0x800,
	ETIMEDOUT = 145,
};

#if __mips_isa_rev >= 6
#define CLOBBERED "$1", "$3", "$10", "$11", "$12", "$13", "$14", "$15", "$24", "$25", "memory"
#else
#define CLOBBERED "$1", "$3", "$10", "$11", "$12", "$13", "$14", "$15", "$24", "$25", "memory", "hi", "lo"
#endif

#if _MIPS_SIM == _ABIO32
/* The fifth and sixth arguments go on the stack. */
__asm__(".pushsection .text\n"
	".set push\n.set noreorder\n.set nomips16\n.set nomicromips\n"
	".balign 4\n.weak _trsyscall\n.hidden _trsyscall\n.type _trsyscall, @function\n"
	"_trsyscall:\n.cfi_startproc\n"
	"lw $8, 24($sp)\n"
	"move $2, $8\n" /* An old kernel restarts a call from the instruction before it. */
	"syscall\n"
	"bnez $7, 1f\nnop\njr $31\nnop\n"
	"1: jr $31\nnegu $2, $2\n"
	".cfi_endproc\n.size _trsyscall, .-_trsyscall\n"
	".set pop\n.popsection");
extern long _trsyscall(word, word, word, word, word, word, long number) __attribute__((visibility("hidden")));

/* Returns minus the error number on failure; errno is never touched. */
static inline long system_call(long number, word a, word b, word c, word d, word e)
{
	enum { SYS_ipc = 4117 };
	long operation = number - NUMBER(IPC, 0, 0);
	word address = 0;
	switch (number) {
	case SYS_shmget:
		return _trsyscall(operation, a, b, c, 0, 0, SYS_ipc);
	case SYS_shmctl:
		return _trsyscall(operation, a, b, 0, c, 0, SYS_ipc);
	case SYS_shmdt:
		return _trsyscall(operation, 0, 0, 0, a, 0, SYS_ipc);
	case SYS_shmat:
		return _trsyscall(operation, a, c, (word)&address, b, 0, SYS_ipc) ?: (long)address;
	default:
		return _trsyscall(a, b, c, d, e, 0, number);
	}
}
#else
/* Returns minus the error number on failure; errno is never touched. */
static inline long system_call(long number, word a, word b, word c, word d, word e)
{
	register long result __asm__("$2");
	register word r4 __asm__("$4") = a, r5 __asm__("$5") = b, r6 __asm__("$6") = c;
	register word r7 __asm__("$7") = d, r8 __asm__("$8") = e, r9 __asm__("$9") = 0;
	/* An old kernel restarts a call from the instruction before it. */
	__asm__ volatile("move $2, %[number]\nsyscall"
			 : "=&r"(result), "+r"(r7), "+r"(r8), "+r"(r9)
			 : [number] "r"(number), "r"(r4), "r"(r5), "r"(r6)
			 : CLOBBERED);
	return r7 ? -result : result;
}
#endif

/* rdhwr $3, N. Linux emulates it where a processor lacks it, and fastest for this register. */
#define READ_HARDWARE(qualifier, n) \
	({ \
		register word value __asm__("$3"); \
		__asm__ qualifier(".word 0x7c03003b | " #n " << 11" : "=r"(value)); \
		value; \
	})

static inline int has_thread_pointer(void)
{
	return READ_HARDWARE(, 29) != 0;
}

/* Without the ABI's bias, so that the C library's record of the thread is just below. */
static inline char *thread_pointer(void)
{
	return (char *)READ_HARDWARE(, 29) - 0x7000;
}

/* That record's size differs with every library and release. Ends with 0. */
static inline long likely_tid_offset(u32 attempt)
{
	return attempt < 512 ? -4 * (long)(attempt + 1) : 0;
}

static inline u64 read_counter(void)
{
	__builtin_unreachable();
}

static inline int has_cpu_register(void)
{
	return 1;
}

static inline u32 read_cpu_register(void)
{
	return READ_HARDWARE(volatile, 0);
}

#define TEXT_OF(value) #value
#define TELL_ASSEMBLER(name, value) __asm__(".set .L" #name ", " TEXT_OF(value));
TELL_ASSEMBLER(POINTER_BYTES, __SIZEOF_POINTER__)
TELL_ASSEMBLER(BYTE_ORDER, __BYTE_ORDER__)
#if _MIPS_SIM == _ABIO32
TELL_ASSEMBLER(REGISTER_BYTES, 4)
#else
TELL_ASSEMBLER(REGISTER_BYTES, 8)
#endif
#if __mips_isa_rev >= 6
TELL_ASSEMBLER(HAS_HI_LO, 0)
#else
TELL_ASSEMBLER(HAS_HI_LO, 1)
#endif
__asm__(
	".set .LMAGIC, 0x74727274\n"
	".set .LLAYOUT, 0x1\n"
	".set .LMASK_BYTES, 0x80000\n"
	".set .LBUFFER_BYTES, 0x10000\n"
	".set .LLANE_BYTES, 0x400000\n"
	".set .LQUEUE_RECORDS, 0x8000\n"
	".set .LTHREAD_SLOTS, 0x10000\n"
	".set .LHOMES, 0x400\n"
	".set .LOPTION_DROP, 0x1\n"
	".set .LOPTION_NO_COUNTER, 0x2\n"
	".set .LCOLLECTOR_ALIVE, 0x3fffffff\n"
	".set .LNAPPING, 0x1\n"
	".set .LASLEEP, 0x2\n"
	".set .LKIND_BITS, 0x2\n"
	".set .LENTER, 0x0\n"
	".set .LEXIT, 0x1\n"
	".set .LTAIL, 0x2\n"
	".set .LJUMP, 0x3\n"
	".set .LSTACK_BITS, 0x28\n"
	".set .LRECORD_EVENT, 0x2\n"
	".set .LRECORD_HELLO, 0x64\n"
	".set .LRECORD_SNAPSHOT, 0x65\n"
	".set .LRECORD_PAUSE, 0x66\n"
	".set .LRECORD_SYSCALL_ENTRY, 0x67\n"
	".set .LRECORD_SYSCALL_EXIT, 0x68\n"
	".set .LRECORD_THREAD_NAME, 0x69\n"
	".set .LRECORD_THREAD_END, 0x6a\n"
	".set .LDETAIL_CPU, 0xffff\n"
	".set .LDETAIL_NANOSECONDS, 0x10000\n"
	".set .LDETAIL_RESUMES_SHIFT, 0x14\n"
	".set .LSLOT_FREE, 0x0\n"
	".set .LSLOT_WRITING, 0x1\n"
	".set .LSLOT_DONE, 0x2\n"
	".set .LSLOT_PASSED, 0x3\n"
	".set .LANSWER_TRACE, 0x1\n"
	".set .LANSWER_IGNORE, 0x2\n"
	".set .LCAUTION_HIDDEN_CHILDREN, 0x1\n"
	".set .Levent_size, 16\n"
	".set .Levent_place, 0\n"
	".set .Levent_time, 8\n"
	".set .Levent_word, 12\n"
	".set .Lrecord_size, 64\n"
	".set .Lrecord_epoch, 0\n"
	".set .Lrecord_order, 4\n"
	".set .Lrecord_state, 8\n"
	".set .Lrecord_kind, 12\n"
	".set .Lrecord_tid, 16\n"
	".set .Lrecord_pid, 20\n"
	".set .Lrecord_image, 24\n"
	".set .Lrecord_lost, 28\n"
	".set .Lrecord_thread_pointer, 32\n"
	".set .Lrecord_details, 40\n"
	".set .Lrecord_spare, 44\n"
	".set .Lrecord_event, 48\n"
	".set .Lthread_size, 16\n"
	".set .Lthread_lane, 0\n"
	".set .Lthread_order, 4\n"
	".set .Lthread_lost, 8\n"
	".set .Lthread_tid, 12\n"
	".set .Llane_size, 4198400\n"
	".set .Llane_owner, 0\n"
	".set .Llane_cursor, 8\n"
	".set .Llane_epoch, 12\n"
	".set .Llane_apart, 16\n"
	".set .Llane_drained, 256\n"
	".set .Llane_rest_of_page, 260\n"
	".set .Llane_events, 4096\n"
	".set .Lshared_size, 3158016\n"
	".set .Lshared_magic, 0\n"
	".set .Lshared_cookie, 4\n"
	".set .Lshared_layout, 8\n"
	".set .Lshared_mismatched, 12\n"
	".set .Lshared_collector, 16\n"
	".set .Lshared_options, 20\n"
	".set .Lshared_cpus, 24\n"
	".set .Lshared_apart0, 28\n"
	".set .Lshared_now, 128\n"
	".set .Lshared_apart1, 136\n"
	".set .Lshared_sequence, 256\n"
	".set .Lshared_queue_head, 260\n"
	".set .Lshared_apart2, 264\n"
	".set .Lshared_queue_tail, 384\n"
	".set .Lshared_doorbell, 388\n"
	".set .Lshared_waiting, 392\n"
	".set .Lshared_rest_of_page, 396\n"
	".set .Lshared_homes, 4096\n"
	".set .Lshared_threads, 12288\n"
	".set .Lshared_queue, 1060864\n"
	".set .Lhello_size, 48\n"
	".set .Lhello_answer, 0\n"
	".set .Lhello_cookie, 4\n"
	".set .Lhello_table_bytes, 8\n"
	".set .Lhello_mask_bytes, 12\n"
	".set .Lhello_cautions, 16\n"
	".set .Lhello_narrow_place, 20\n"
	".set .Lhello_address, 24\n"
	".set .Lhello_name, 32\n"
	".set .Lmodule_size, 64\n"
	".set .Lmodule_magic, 0\n"
	".set .Lmodule_layout, 4\n"
	".set .Lmodule_address, 8\n"
	".set .Lmodule_table, 16\n"
	".set .Lmodule_table_end, 24\n"
	".set .Lmodule_mask, 32\n"
	".set .Lmodule_hot, 40\n"
	".set .Lmodule_segment, 48\n"
	".set .Lmodule_cookie, 52\n"
	".set .Lmodule_mask_bytes, 56\n"
	".set .Lmodule_cautions, 60\n"
	".set .Lhot_size, 1072\n"
	".set .Lhot_rseq, 0\n"
	".set .Lhot_tid, 8\n"
	".set .Lhot_token, 16\n"
	".set .Lhot_lanes, 24\n"
	".set .Lhot_cpus, 32\n"
	".set .Lhot_pid, 36\n"
	".set .Lhot_stale_tid, 40\n"
	".set .Lhot_spare, 44\n"
	".set .Lhot_spawning, 48\n"
	".pushsection .text\n"
	".set push\n"
	".set noreorder\n"
	".set noat\n"
	".set nomips16\n"
	".set nomicromips\n"
	".set .LFRAME, 16 + 24 * .LREGISTER_BYTES + 32\n"
	".macro TR_SAVE register, place\n"
	".if .LREGISTER_BYTES == 8\n"
	"sd	\\register, 16 + 8 * \\place($sp)\n"
	".else\n"
	"sw	\\register, 16 + 4 * \\place($sp)\n"
	".endif\n"
	".endm\n"
	".macro TR_LOAD register, place\n"
	".if .LREGISTER_BYTES == 8\n"
	"ld	\\register, 16 + 8 * \\place($sp)\n"
	".else\n"
	"lw	\\register, 16 + 4 * \\place($sp)\n"
	".endif\n"
	".endm\n"
	".macro TR_KEEP register, place\n"
	"TR_SAVE	\\register, \\place\n"
	".cfi_rel_offset \\register, 16 + .LREGISTER_BYTES * \\place\n"
	".endm\n"
	".macro TR_EACH action\n"
	"\\action	$2, 2\n"
	"\\action	$3, 3\n"
	"\\action	$5, 5\n"
	"\\action	$6, 6\n"
	"\\action	$7, 7\n"
	"\\action	$8, 8\n"
	"\\action	$9, 9\n"
	"\\action	$10, 10\n"
	"\\action	$11, 11\n"
	"\\action	$12, 12\n"
	"\\action	$13, 13\n"
	"\\action	$14, 14\n"
	"\\action	$15, 15\n"
	"\\action	$24, 16\n"
	"\\action	$25, 17\n"
	"\\action	$28, 18\n"
	"\\action	$31, 19\n"
	".endm\n"
	".macro TR_ADD to, one, other\n"
	".if .LPOINTER_BYTES == 8\n"
	"daddu	\\to, \\one, \\other\n"
	".else\n"
	"addu	\\to, \\one, \\other\n"
	".endif\n"
	".endm\n"
	".macro TR_OFFSET to, from, bytes\n"
	".if .LPOINTER_BYTES == 8\n"
	"daddiu	\\to, \\from, \\bytes\n"
	".else\n"
	"addiu	\\to, \\from, \\bytes\n"
	".endif\n"
	".endm\n"
	".macro TR_HOOK name, kind, code\n"
	".weak	\\name\n"
	".hidden	\\name\n"
	".type	\\name, @function\n"
	".balign	4\n"
	"\\name:\n"
	".cfi_startproc\n"
	"TR_OFFSET $sp, $sp, -.LFRAME\n"
	".cfi_def_cfa_offset .LFRAME\n"
	"TR_SAVE	$4, 4\n"
	".ifnc \\code, $1\n"
	"move	$1, \\code\n"
	".endif\n"
	"b	_trhook\n"
	"li	$4, \\kind\n"
	".cfi_endproc\n"
	".size	\\name, .-\\name\n"
	".endm\n"
	"TR_HOOK _trentry, .LENTER, $31\n"
	"TR_HOOK _trexit, .LEXIT, $0\n"
	"TR_HOOK _trjump, .LJUMP, $1\n"
	".type _trhook, @function\n"
	"_trhook:\n"
	".cfi_startproc\n"
	".cfi_def_cfa_offset .LFRAME\n"
	"TR_EACH	TR_KEEP\n"
	".if .LHAS_HI_LO\n"
	"mfhi	$2\n"
	"mflo	$3\n"
	"TR_SAVE	$2, 20\n"
	"TR_SAVE	$3, 21\n"
	".endif\n"
	"lw	$2, 12($31)\n"
	"TR_ADD	$2, $2, $31\n"
	".if .LBYTE_ORDER == 1234\n"
	"lw	$3, 12($2)\n"
	"addu	$4, $4, $3\n"
	".else\n"
	".irp byte, 0, 1, 2, 3\n"
	"lbu	$3, 12 + \\byte($2)\n"
	"sll	$3, $3, 8 * \\byte\n"
	"addu	$4, $4, $3\n"
	".endr\n"
	".endif\n"
	"TR_OFFSET $5, $sp, .LFRAME\n"
	"bal	1f\n"
	"move	$6, $1\n"
	".word	_trrecord - .\n"
	"1:	lw	$25, 0($31)\n"
	"TR_ADD	$25, $25, $31\n"
	"jalr	$25\n"
	"nop\n"
	".if .LHAS_HI_LO\n"
	"TR_LOAD	$2, 20\n"
	"TR_LOAD	$3, 21\n"
	"mthi	$2\n"
	"mtlo	$3\n"
	".endif\n"
	"TR_EACH	TR_LOAD\n"
	"TR_LOAD	$4, 4\n"
	"jr	$31\n"
	"TR_OFFSET $sp, $sp, .LFRAME\n"
	".cfi_endproc\n"
	".size	_trhook, .-_trhook\n"
	".set pop\n"
	".popsection\n"
);
#else
#error "trtools has no runtime for this target: it supports Linux on x86_64, and on MIPS II and later"
#endif
/*
 * Of the C library, the runtime uses only getauxval and errno: the program may
 * have replaced malloc, or be that library. Its global symbols are hidden, so each
 * executable and library has its own, and weak, so it can be linked twice.
 */
#define OWN __attribute__((weak, visibility("hidden"), used))
/* Kept out of the code that runs at every event. */
#define RARE __attribute__((noinline))

/* PEEK orders nothing, which saves a barrier where loads need one. */
#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)
#define EXCHANGE(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)
#define REPLACE(place, old, new, order) \
	__atomic_compare_exchange_n(&(place), &(u32){old}, new, 0, __ATOMIC_##order, __ATOMIC_RELAXED)

#define IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* The part of a u64 that holds an address. A 32-bit machine has no wider atomics. */
typedef word __attribute__((may_alias)) part_of_u64;
#define WORD(field) ((part_of_u64 *)&(field))[IS_BIG_ENDIAN && sizeof(word) == 4]

/* Shared memory is in the collector's byte order, which under an emulator may not be ours. */
OWN u32 _trswapped;

static inline u32 reversed(u32 value)
{
	return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
}

static inline int is_swapped(void)
{
	return IS_BIG_ENDIAN && _trswapped;
}

/* Converts to the collector's byte order, or from it. */
static inline u32 ordered(u32 value)
{
	return is_swapped() ? reversed(value) : value;
}

static inline u64 ordered64(u64 value)
{
	return is_swapped() ? (u64)reversed(value) << 32 | reversed(value >> 32) : value;
}

static inline void add_shared(u32 *place, u32 amount)
{
	u32 old;
	do
		old = LOAD(*place);
	while (!REPLACE(*place, old, ordered(ordered(old) + amount), SEQ_CST));
}

enum {
	EBUSY = 16,
	EINVAL = 22,
	PROT_READ_WRITE = 3,
	MAP_PRIVATE = 2,
	MAP_FIXED = 0x10,
	MADV_DONTDUMP = 16,
	MADV_WIPEONFORK = 18,
	IPC_RMID = 0,
	SHM_NORESERVE = 010000,
	SHM_REMAP = 040000,
	FUTEX_WAIT = 0,
	FUTEX_WAKE = 1,
	PR_GET_NAME = 16,
	PR_GET_TID_ADDRESS = 40,
	CLOCK_MONOTONIC = 1,
	CLONE_VM = 0x100,
	CLONE_VFORK = 0x4000,
	CLONE_THREAD = 0x10000,
	CLONE_SETTLS = 0x80000,
};

struct timespec {
	long seconds, nanoseconds;
};

static void *as_address(long result)
{
	return (word)result > -4096UL ? 0 : (void *)result;
}

static void *map_zeros(void *at, word bytes)
{
	word flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
	return as_address(system_call(SYS_mmap, (word)at, bytes, PROT_READ_WRITE, flags, -1));
}

static void *attach_segment(u32 segment, void *at)
{
	return as_address(system_call(SYS_shmat, segment, (word)at, at ? SHM_REMAP : 0, 0, 0));
}

static void detach_segment(void *at)
{
	system_call(SYS_shmdt, (word)at, 0, 0, 0, 0);
}

static long wait_on(u32 *futex, u32 value, long nanoseconds)
{
	struct timespec limit = {0, nanoseconds};
	return system_call(SYS_futex, (word)futex, FUTEX_WAIT, value, (word)&limit, 0);
}

static u32 ask_kernel(long number)
{
	return system_call(number, 0, 0, 0, 0, 0);
}

/* Volatile, or the compiler would call memcpy. */
static void copy_words(volatile void *to, const void *from, word bytes)
{
	for (word i = 0; i < bytes / 4; i++)
		((volatile u32 *)to)[i] = ((const u32 *)from)[i];
}

struct signals {
	word bits[SIGNAL_SET_BYTES / sizeof(word)];
};

/*
 * A lock for the rare steps. Signals are blocked so that no handler waits for
 * its own thread, and it holds a process id so that a forked child can break it.
 */
static void lock(u32 *holder, struct signals *before)
{
	static const struct signals all = {{[0 ... SIGNAL_SET_BYTES / sizeof(word) - 1] = -1UL}};
	system_call(SYS_rt_sigprocmask, SIG_SETMASK, (word)&all, (word)before, sizeof all, 0);
	u32 pid = ask_kernel(SYS_getpid);
	while (EXCHANGE(*holder, pid) == pid)
		ask_kernel(SYS_sched_yield);
}

static void unlock(u32 *holder, const struct signals *before)
{
	STORE(*holder, 0);
	system_call(SYS_rt_sigprocmask, SIG_SETMASK, (word)before, 0, sizeof *before, 0);
}

enum { AT_SECURE = 23, AT_RANDOM = 25, AT_EXECFN = 31, AT_SYSINFO_EHDR = 33 };

extern char **__environ __attribute__((weak));
extern word getauxval(word type) __attribute__((weak));
extern int *__errno_location(void) __attribute__((weak));

static word auxiliary_value(word type)
{
	if (getauxval) {
		/* It sets errno where the kernel gave no such value. */
		int none = 0, *error = __errno_location ? __errno_location() : &none, before = *error;
		word value = getauxval(type);
		*error = before;
		return value;
	}
	/* A static program: nothing has yet moved the environment from before the vector. */
	char **variable = &__environ ? __environ : 0;
	if (!variable)
		return 0;
	while (*variable++) {
	}
	for (word *entry = (word *)variable; entry[0]; entry += 2)
		if (entry[0] == type)
			return entry[1];
	return 0;
}

/* The time and the CPU's number, each from the cheapest source that really works. */

struct elf_header {
	u8 identity[16];
	u16 type, machine;
	u32 version;
	word entry, segments, sections;
	u32 flags;
	u16 size, segment_size, segment_count;
};

#if __SIZEOF_LONG__ == 8
struct elf_segment {
	u32 type, flags;
	word offset, address, rest[4];
};
struct elf_symbol {
	u32 name;
	u16 kind, section;
	word value, size;
};
#else
struct elf_segment {
	u32 type;
	word offset, address, rest[5];
};
struct elf_symbol {
	u32 name;
	word value, size;
	u16 kind, section;
};
#endif

static int is_same(const char *one, const char *other)
{
	while (*one && *one == *other)
		one++, other++;
	return *one == *other;
}

/* The address of a function of the vDSO, the library that the kernel maps; or 0. */
static word find_in_vdso(const char *name)
{
	enum { PT_LOAD = 1, PT_DYNAMIC = 2, DT_HASH = 4, DT_STRTAB = 5, DT_SYMTAB = 6 };
	word start = auxiliary_value(AT_SYSINFO_EHDR), bias = 0, hash = 0, names = 0, symbols = 0;
	const struct elf_header *header = (const void *)start;
	const word *entry = 0;
	for (u32 i = 0; start && i < header->segment_count; i++) {
		const struct elf_segment *segment = (const struct elf_segment *)(start + header->segments) + i;
		if (segment->type == PT_LOAD)
			bias = start + segment->offset - segment->address;
		else if (segment->type == PT_DYNAMIC)
			entry = (const word *)(start + segment->offset);
	}
	for (; entry && entry[0]; entry += 2) {
		if (entry[0] == DT_HASH)
			hash = bias + entry[1];
		else if (entry[0] == DT_STRTAB)
			names = bias + entry[1];
		else if (entry[0] == DT_SYMTAB)
			symbols = bias + entry[1];
	}
	u32 count = hash && names && symbols ? ((const u32 *)hash)[1] : 0;
	for (const struct elf_symbol *symbol = (const void *)symbols; count--; symbol++)
		if (symbol->section && is_same((const char *)names + symbol->name, name))
			return bias + symbol->value;
	return 0;
}

OWN int (*_trclock)(int, struct timespec *);

static void find_clock(void)
{
	_trclock = (int (*)(int, struct timespec *))find_in_vdso("__vdso_clock_gettime");
}

static u64 read_monotonic(void)
{
	struct timespec now = {0, 0};
	/* Some kernels' vDSO leaves it to the caller to fall back. */
	if (!_trclock || _trclock(CLOCK_MONOTONIC, &now) != 0)
		system_call(SYS_clock_gettime, CLOCK_MONOTONIC, (word)&now, 0, 0, 0);
	return (u64)(u32)now.seconds * 1000000000 + (u32)now.nanoseconds;
}

/* Each value of the processor's own register is believed once the kernel has agreed with it. */
static u32 current_cpu(int emulated)
{
	enum { UNKNOWN, PRESENT, ABSENT };
	static u8 cpu_register, confirmed[4096];
	if (PEEK(cpu_register) == UNKNOWN)
		cpu_register = !emulated && has_cpu_register() ? PRESENT : ABSENT;
	u32 value = PEEK(cpu_register) == PRESENT ? read_cpu_register() : -1U, cpu = 0;
	if (value < sizeof confirmed && PEEK(confirmed[value]))
		return value;
	system_call(SYS_getcpu, (word)&cpu, 0, 0, 0, 0);
	if (value < sizeof confirmed && value == cpu)
		confirmed[value] = 1;
	return cpu;
}

/* Joining and leaving a recording. */

/* One for the process, whichever of its modules made it. It is never unmapped. */
struct process {
	u32 image, check; /* What another module knows it by. */
	u32 lock;
	u32 cookie; /* Of the recording that is mapped; 0 for none. */
	struct shared *shared; /* All zeros once the recording is over. */
	u32 cpus;
	struct hot *hot;
	long tid_offset, rseq_offset; /* From the thread pointer; 0 if unknown. */
	u32 wary; /* Only the kernel can tell which thread this is. */
	u32 emulated; /* It runs under something like qemu-user. */
	u32 paused, resumes;
};

__asm__(".pushsection trtools_names,\"aw\",@progbits\n.balign 4\n.4byte 0\n.popsection");
extern char __start_trtools_names[] __attribute__((visibility("hidden")));
extern char __stop_trtools_names[] __attribute__((visibility("hidden")));

OWN u32 _trmask[MASK_BYTES / 4];
OWN struct module _trmodule = {.magic = MAGIC, .layout = LAYOUT};
OWN struct process *_trprocess;
OWN u32 _trimage, _trlock;
OWN long _trrseq; /* The process's rseq_offset, where the hooks can always read it. */
OWN word _trfirst_stack; /* An address just above the frames of the first thread. */
OWN u32 _trpaused; /* For a pause that came before any recording. */

static int is_recording(struct shared *shared)
{
	return (PEEK(shared->collector) & ordered(COLLECTOR_ALIVE)) != 0;
}

static int has_option(struct shared *shared, u32 option)
{
	return (shared->options & ordered(option)) != 0;
}

static struct lane *lane_of(struct process *process, u32 cpu)
{
	return (struct lane *)(process->shared + 1) + cpu;
}

static word segment_bytes(u32 cpus)
{
	return sizeof(struct shared) + cpus * sizeof(struct lane);
}

static u32 cached_tid(struct process *process)
{
	return *(volatile u32 *)(thread_pointer() + process->tid_offset);
}

/* A futex is the way to read a doubtful address without a fault. */
static int holds(u32 *address, u32 value)
{
	return wait_on(address, value, 0) == -ETIMEDOUT;
}

/* Where the C library keeps the thread's id, from the thread pointer; 0 if that is not known. */
static long find_tid_offset(void)
{
	if (!has_thread_pointer())
		return 0;
	u32 tid = ask_kernel(SYS_gettid);
	/* A 64-bit kernel writes 64 bits for a 32-bit program too. */
	word halves[2] = {0, 0};
	system_call(SYS_prctl, PR_GET_TID_ADDRESS, (word)halves, 0, 0, 0);
	u32 *address = (u32 *)(halves[0] | halves[1]);
	long offset = (char *)address - thread_pointer();
	if (offset > -4096 && offset < 4096 && LOAD(*address) == tid)
		return offset;
	for (u32 attempt = 0; (offset = likely_tid_offset(attempt)); attempt++) {
		address = (u32 *)(thread_pointer() + offset);
		/* Older libraries keep the process's id straight after the thread's. */
		if (holds(address, tid))
			return holds(address - 1, tid) ? offset - 4 : offset;
	}
	return 0;
}

static long find_rseq_offset(void)
{
#if HAS_LANES
	extern const long __rseq_offset __attribute__((weak));
	extern const u32 __rseq_size __attribute__((weak));
	enum { SIZE = 32, NEARBY = 4096 };
	if (&__rseq_size)
		return __rseq_size ? __rseq_offset : 0;
	/*
	 * mold leaves those symbols unresolved. A thread that has an area can't
	 * register another, and is told EBUSY for its own and EINVAL for any other.
	 */
	if (system_call(SYS_rseq, -4096UL, SIZE, 0, RSEQ_SIGNATURE, 0) != -EINVAL)
		return 0;
	for (long offset = -NEARBY; offset < NEARBY; offset += SIZE)
		if (system_call(SYS_rseq, (word)thread_pointer() + offset, SIZE, 0, RSEQ_SIGNATURE, 0) == -EBUSY)
			return offset;
#endif
	return 0;
}

static struct process *new_process(struct shared *shared)
{
	struct process *process = map_zeros(0, sizeof *process);
	if (!process || !(process->hot = map_zeros(0, sizeof *process->hot)))
		return 0;
	process->shared = shared;
	process->cpus = ordered(shared->cpus);
	process->tid_offset = find_tid_offset();
	process->rseq_offset = process->tid_offset ? find_rseq_offset() : 0;
	/* qemu-user accepts the advice and ignores it; a kernel refuses it for shared memory. */
	process->emulated = system_call(SYS_madvise, (word)shared, 1, MADV_WIPEONFORK, 0, 0) != -EINVAL;
	process->wary = !process->tid_offset || process->emulated ||
		system_call(SYS_madvise, (word)process->hot, 1, MADV_WIPEONFORK, 0, 0) != 0;
	process->image = _trimage;
	STORE(process->check, ~_trimage);
	return process;
}

/* Modules share no symbol, so they meet through the recording. The address there may be a relative's. */
static struct process *find_process(struct shared *shared)
{
	word *home = &WORD(shared->homes[_trimage % HOMES]);
	struct process *process = _trprocess;
	if (!process) {
		process = (struct process *)LOAD(*home);
		if (!process || !holds(&process->image, _trimage) || process->check != ~_trimage)
			process = new_process(shared);
	}
	STORE(*home, (word)process);
	return process;
}

/* Fills in the hot page: at first, after a fork, and when what it says has changed. */
RARE static void publish(struct process *process)
{
	struct hot *hot = process->hot;
	struct signals before;
	lock(&process->lock, &before);
	u32 pid = hot->pid;
	if (!pid) {
		pid = ask_kernel(SYS_getpid);
		hot->stale_tid = !process->wary && cached_tid(process) != ask_kernel(SYS_gettid);
	}
	hot->tid = process->tid_offset;
	hot->lanes = (word)lane_of(process, 0);
	hot->cpus = process->cpus;
	/* Ids have 22 bits. A new token makes every thread write a record. */
	hot->token = (u64)pid << 42 | (u64)((process->image + process->resumes) & 0xfffff) << 22;
	int fast = !process->wary && !process->paused && !has_option(process->shared, OPTION_NO_COUNTER);
	STORE(WORD(hot->rseq), fast ? process->rseq_offset : 0);
	STORE(hot->pid, pid);
	unlock(&process->lock, &before);
}

static struct shared *open_recording(u32 segment, u32 cookie)
{
	struct shared *shared = attach_segment(segment, 0);
	if (!shared)
		return 0;
	int swapped = IS_BIG_ENDIAN && shared->magic == reversed(MAGIC) && shared->cookie == reversed(cookie);
	if (swapped || (shared->magic == MAGIC && shared->cookie == cookie)) {
		_trswapped = swapped;
		if (ordered(shared->layout) != LAYOUT)
			STORE(shared->mismatched, ordered(ask_kernel(SYS_getpid)));
		else if (is_recording(shared))
			return shared;
	}
	detach_segment(shared);
	return 0;
}

/* Threads may still be in hooks, so a later recording takes the earlier one's address. */
static int adopt(struct process *process, struct shared *shared, u32 segment)
{
	struct signals before;
	lock(&process->lock, &before);
	u32 cookie = ordered(shared->cookie);
	if (process->cookie != cookie && process->cpus == ordered(shared->cpus) &&
	    (process->shared == shared || attach_segment(segment, process->shared))) {
		process->cookie = cookie;
		system_call(SYS_madvise, (word)process->shared, segment_bytes(process->cpus),
			    MADV_DONTDUMP, 0, 0);
	}
	unlock(&process->lock, &before);
	return process->cookie == cookie;
}

static void switch_off(void)
{
	for (u32 i = 0; i < _trmodule.mask_bytes / 4; i++)
		STORE(_trmask[i], 0);
	STORE(WORD(_trmodule.hot), 0);
	_trmodule.cookie = 0;
}

/* Joins the recording that the module names. If that fails, the program runs on untraced. */
RARE static struct process *join(void)
{
	struct signals before;
	lock(&_trlock, &before);
	if (!_trmodule.hot) {
		u32 segment = _trmodule.segment, cookie = _trmodule.cookie;
		struct shared *shared = cookie ? open_recording(segment, cookie) : 0;
		struct process *process = shared ? find_process(shared) : 0;
		if (process && adopt(process, shared, segment)) {
			_trprocess = process;
			_trrseq = process->rseq_offset;
			process->paused |= EXCHANGE(_trpaused, 0);
			process->wary |= _trmodule.cautions & CAUTION_HIDDEN_CHILDREN;
			publish(process);
			STORE(WORD(_trmodule.hot), (word)process->hot);
		} else {
			switch_off();
		}
		if (shared && !(process && process->shared == shared))
			detach_segment(shared);
	}
	struct process *joined = _trmodule.hot ? _trprocess : 0;
	unlock(&_trlock, &before);
	return joined;
}

/* The collector has finished or died: this module stops, and the segment is let go. */
RARE static void leave(struct process *process)
{
	struct signals before, blocked;
	lock(&_trlock, &before);
	lock(&process->lock, &blocked);
	if (!is_recording(process->shared)) {
		/* Without a hot page, the module has been given to a new recording. */
		if (_trmodule.hot)
			switch_off();
		if (process->cookie)
			map_zeros(process->shared, segment_bytes(process->cpus));
		process->cookie = 0;
	}
	unlock(&process->lock, &blocked);
	unlock(&_trlock, &before);
}

/* The process, if it is being recorded. */
static struct process *current_process(void)
{
	struct process *process = LOAD(WORD(_trmodule.hot)) ? _trprocess :
				  LOAD(_trmodule.cookie) ? join() : 0;
	if (!process)
		return 0;
	if (!is_recording(process->shared) || process->cookie != _trmodule.cookie) {
		leave(process);
		return 0;
	}
	if (!LOAD(process->hot->pid))
		publish(process);
	return process;
}

/* Writing a record, to a lane or to the queue. */

enum outcome { WRITTEN, FULL, RETRY };

/* Who is writing. */
struct writer {
	struct process *process;
	struct thread *thread;
	struct rseq *rseq; /* 0 if the thread can't use a lane. */
	u64 token; /* 0 if it must not own one, as a child could pass for it. */
};

static u32 *spawning(struct process *process)
{
	return &process->hot->spawning[cached_tid(process) % 256];
}

/* An emulator may put the program's data right above the first thread's stack. */
static word stack_barrier(int wary, const struct record *record)
{
	if (wary && record->tid == record->pid)
		return _trfirst_stack;
	return wary && THREAD_POINTER_MAY_FAULT ? 0 : (word)thread_pointer();
}

static void identify(struct process *process, struct writer *writer, struct record *record)
{
	struct hot *hot = process->hot;
	int wary = PEEK(process->wary);
	u32 slot = wary ? 0 : cached_tid(process);
	int doubtful = wary || PEEK(*spawning(process));
	/* Read first: a later resume must not go unnoticed. */
	writer->token = doubtful || !HAS_LANES ? 0 : LOAD(WORD(hot->token)) + slot;
	record->tid = doubtful || hot->stale_tid ? ask_kernel(SYS_gettid) : slot;
	/* Only a process's first thread has its id. */
	record->pid = doubtful && record->tid != hot->pid ? ask_kernel(SYS_getpid) : hot->pid;
	record->image = process->image;
	record->thread_pointer = stack_barrier(wary, record);
	record->details = PEEK(process->resumes) << DETAIL_RESUMES_SHIFT;
	/* A vfork child sees its parent's rseq area, which the kernel does not keep up for it. */
	int borrowed = wary || record->pid != hot->pid;
	word rseq = borrowed || !HAS_LANES ? 0 : LOAD(WORD(hot->rseq));
	writer->rseq = rseq ? (struct rseq *)(thread_pointer() + rseq) : 0;
	writer->process = process;
	writer->thread = &process->shared->threads[(borrowed ? record->tid : slot) % THREAD_SLOTS];
}

/* Ends the thread's hold on a lane, so that it writes a record when it is next there. */
static void disown(struct process *process, struct thread *thread)
{
	u32 cpu = HAS_LANES ? LOAD(thread->lane) - 1 : -1U;
	if (cpu >= process->cpus)
		return;
	struct lane *lane = lane_of(process, cpu);
	if (&process->shared->threads[LOAD(WORD(lane->owner)) % THREAD_SLOTS] == thread)
		STORE(WORD(lane->owner), 0);
	STORE(thread->lane, 0);
}

static void stamp(struct shared *shared, struct record *record)
{
	u64 time;
	if (!HAS_COUNTER || has_option(shared, OPTION_NO_COUNTER)) {
		time = read_monotonic();
		record->details |= DETAIL_NANOSECONDS;
	} else {
		time = HAS_LANES ? PEEK(WORD(shared->now)) : 0;
		time = time ? time : read_counter();
	}
	record->epoch = time >> 32;
	record->event.time = time;
}

/* A wake costs microseconds, so a collector that is about to look anyway gets none. */
RARE static void ring(struct shared *shared, int urgent)
{
	/* The collector sets the doorbell and then looks for records; this is the other way about. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	u32 state = ordered(LOAD(shared->doorbell));
	if ((state == ASLEEP || (state && urgent)) && EXCHANGE(shared->doorbell, 0))
		system_call(SYS_futex, (word)&shared->doorbell, FUTEX_WAKE, 1, 0, 0);
}

#if HAS_LANES
/* Lanes are for programs in the collector's own byte order. */
static enum outcome write_to_lane(struct writer *writer, u32 cpu, struct record *record)
{
	struct shared *shared = writer->process->shared;
	struct thread *thread = writer->thread;
	struct lane *lane = lane_of(writer->process, cpu);
	u32 cursor = LOAD(lane->cursor), end = cursor + sizeof *record;
	/* The fast path goes on to the end of the buffer without looking. */
	u32 used = ((end + BUFFER_BYTES - 1) & -BUFFER_BYTES) - LOAD(lane->drained);
	if (used > LANE_BYTES)
		return FULL;
	/* Where a write would fault in one page, a read maps all that the collector has made ready. */
	if (cursor % BUFFER_BYTES == 0)
		(void)LOAD(lane->events[(cursor + BUFFER_BYTES - 1) % LANE_BYTES / sizeof *lane->events].word);
	u32 order = record->order = ADD(shared->sequence, 1);
	STORE(thread->order, order);
	stamp(shared, record);
	if (!append_record(writer->rseq, cpu, lane, cursor, thread, order, record))
		return RETRY;
	if (writer->token) {
		STORE(thread->lane, cpu + 1);
		claim_lane(writer->rseq, cpu, lane, end, thread, order, writer->token);
	}
	if (used > 2 * BUFFER_BYTES)
		ring(shared, used > LANE_BYTES / 2);
	return WRITTEN;
}
#endif

/* All but the state. */
static void copy_record(struct record *slot, const struct record *record)
{
	slot->epoch = ordered(record->epoch);
	slot->order = ordered(record->order);
	slot->kind = ordered(record->kind);
	slot->tid = ordered(record->tid);
	slot->pid = ordered(record->pid);
	slot->image = ordered(record->image);
	slot->lost = ordered(record->lost);
	slot->thread_pointer = ordered64(record->thread_pointer);
	slot->details = ordered(record->details);
	slot->event.place = ordered64(record->event.place);
	slot->event.time = ordered(record->event.time);
	slot->event.word = ordered(record->event.word);
}

static enum outcome write_to_queue(struct process *process, struct record *record)
{
	struct shared *shared = process->shared;
	u32 cpu = current_cpu(process->emulated);
	record->details = (record->details & ~DETAIL_CPU) | (cpu & DETAIL_CPU);
	/* Whoever uses the lane next must take a later order, or the CPU's times would go back. */
	word *owner = &WORD(lane_of(process, cpu)->owner);
	if (cpu < process->cpus && PEEK(*owner))
		STORE(*owner, 0);
	stamp(shared, record);
	record->order = ordered(PEEK(shared->sequence));
	u32 tail = ordered(PEEK(shared->queue_tail)), ticket = ordered(PEEK(shared->queue_head));
	if (ticket - tail >= QUEUE_RECORDS)
		return FULL;
	struct record *slot = &shared->queue[ticket % QUEUE_RECORDS];
	u32 lap = ticket & -QUEUE_RECORDS;
	u32 free = ordered(lap | SLOT_FREE), writing = ordered(lap | SLOT_WRITING);
	if (!REPLACE(shared->queue_head, ordered(ticket), ordered(ticket + 1), RELAXED) ||
	    !REPLACE(slot->state, free, writing, ACQUIRE))
		return RETRY;
	copy_record(slot, record);
	if (!REPLACE(slot->state, writing, ordered(lap | SLOT_DONE), RELEASE)) {
		STORE(slot->state, free);
		return RETRY;
	}
	if (ticket % 1024 == 1023)
		ring(shared, ticket - tail > QUEUE_RECORDS / 2);
	return WRITTEN;
}

static enum outcome write_once(struct writer *writer, struct record *record, int may_use_lane)
{
#if HAS_LANES
	u32 cpu = writer->rseq && may_use_lane ? LOAD(writer->rseq->cpu_id) : -1U;
	if (cpu < writer->process->cpus)
		return write_to_lane(writer, cpu, record);
#endif
	(void)may_use_lane;
	return write_to_queue(writer->process, record);
}

/* Completes `record`, whose kind and event are set, and writes it or counts it as lost. */
static void write_record(struct process *process, struct record *record)
{
	/* A debugger that single-steps restarts a sequence every time. */
	enum { LANE_TRIES = 4 };
	struct shared *shared = process->shared;
	struct writer writer;
	identify(process, &writer, record);
	struct thread *thread = writer.thread;
	int is_event = record->kind == RECORD_EVENT, tries = is_event ? LANE_TRIES : 0;
	record->lost = 0;
	while (is_recording(shared)) {
		disown(process, thread);
		if (is_event && PEEK(thread->lost))
			record->lost += ordered(EXCHANGE(thread->lost, 0));
		enum outcome outcome = write_once(&writer, record, tries);
		if (outcome == WRITTEN)
			return;
		if (outcome == RETRY) {
			tries -= tries > 0;
			continue;
		}
		ring(shared, 1);
		if (is_event && has_option(shared, OPTION_DROP)) {
			STORE(thread->tid, ordered(record->tid));
			add_shared(&thread->lost, record->lost + 1);
			return;
		}
		/* The time limit covers room made just now, and a collector that dies. */
		STORE(shared->waiting, ordered(1));
		wait_on(&shared->waiting, ordered(1), 10000000);
	}
}

/* What the assembly hooks and trtools.h call. */

static void send(struct process *process, u32 kind, u32 value)
{
	struct record record;
	record.kind = kind;
	record.event.word = value;
	record.event.place = 0;
	write_record(process, &record);
	ring(process->shared, 1);
}

__attribute__((flatten)) OWN void _trrecord(u32 what, word stack, word code)
{
	struct process *process = current_process();
	if (!process || PEEK(process->paused))
		return;
	struct record record;
	record.kind = RECORD_EVENT;
	record.event.word = what;
	record.event.place = (stack & ((1ULL << STACK_BITS) - 1)) | (u64)code << STACK_BITS;
	write_record(process, &record);
}

/*
 * A vfork child has its parent's memory and thread pointer, and nothing in them
 * tells the two apart. So the parent gives up the fast path until it is back.
 */
OWN void _trbefore_vfork(void)
{
	struct process *process = current_process();
	if (!process || process->wary)
		return;
	ADD(*spawning(process), 1);
	disown(process, &process->shared->threads[cached_tid(process) % THREAD_SLOTS]);
}

OWN void _trbefore_clone(void *function, void *stack, int flags)
{
	(void)function, (void)stack;
	int lasting = (flags & CLONE_VM) && (!(flags & CLONE_VFORK) || (flags & CLONE_THREAD));
	if (!lasting && !(flags & CLONE_SETTLS)) {
		_trbefore_vfork();
		return;
	}
	/* Kept even if nothing is recording: tracex may attach while the child lives. */
	_trmodule.cautions |= CAUTION_HIDDEN_CHILDREN;
	struct process *process = current_process();
	if (process) {
		STORE(process->wary, 1);
		publish(process);
	}
}

OWN void _trafter_spawn(void)
{
	struct process *process = _trprocess;
	if (process && !process->wary && LOAD(*spawning(process)) &&
	    ask_kernel(SYS_getpid) == process->hot->pid)
		ADD(*spawning(process), -1);
}

OWN void _trpause(void)
{
	struct process *recorded = current_process(), *process = _trprocess;
	if (!process) {
		STORE(_trpaused, 1);
	} else if (!EXCHANGE(process->paused, 1)) {
		publish(process);
		if (recorded)
			send(process, RECORD_PAUSE, 0);
	}
}

OWN void _trresume(void)
{
	struct process *process = _trprocess;
	STORE(_trpaused, 0);
	if (process && LOAD(process->paused)) {
		ADD(process->resumes, 1);
		STORE(process->paused, 0);
		publish(process);
	}
}

OWN void _trsnapshot(void)
{
	struct process *process = current_process();
	if (process)
		send(process, RECORD_SNAPSHOT, 0);
}

/* Start-up: finding the recording, and introducing the module to the collector. */

static const char *value_of(const char *variable)
{
	for (const char *name = VARIABLE; *name; name++)
		if (*variable++ != *name)
			return 0;
	return variable;
}

static const char *find_variable(const char *random)
{
	char **variable = &__environ ? __environ : 0;
	for (const char *value; variable && *variable; variable++)
		if ((value = value_of(*variable)))
			return value;
	/*
	 * The C library may not be set up yet, or the program may have cleared its
	 * environment before dlopen. The kernel put the original between these two.
	 */
	const char *end = (const char *)auxiliary_value(AT_EXECFN), *value = 0;
	if ((word)(end - random) < 1 << 24)
		while (!value && --end > random)
			value = end[-1] ? 0 : value_of(end);
	return value;
}

static u32 take_number(const char **text)
{
	u32 number = 0;
	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + **text - '0';
	*text += **text == ':';
	return number;
}

/* Sends the table of names, and waits for its slots and the bit vector. */
static void introduce(struct process *process)
{
	word table_bytes = __stop_trtools_names - __start_trtools_names;
	word bytes = sizeof(struct hello) + table_bytes + MASK_BYTES;
	long segment = system_call(SYS_shmget, 0, bytes, SHM_NORESERVE | 0600, 0, 0);
	struct hello *hello = segment < 0 ? 0 : attach_segment(segment, 0);
	if (segment >= 0)
		system_call(SYS_shmctl, segment, IPC_RMID, 0, 0, 0);
	if (!hello) {
		send(process, RECORD_HELLO, -1); /* For the collector to report. */
		return;
	}
	char *table = (char *)(hello + 1);
	hello->cookie = ordered(process->cookie);
	hello->table_bytes = ordered(table_bytes);
	hello->narrow_place = sizeof(word) == 4 ? ordered((word)hello) : 0;
	hello->address = ordered64(_trmodule.address);
	system_call(SYS_prctl, PR_GET_NAME, (word)hello->name, 0, 0, 0);
	copy_words(table, __start_trtools_names, table_bytes);
	/* A collector that can't open the segment answers by passing the message. */
	send(process, RECORD_HELLO, segment);
	struct shared *shared = process->shared;
	u32 sent = ordered(LOAD(shared->queue_head));
	while (!LOAD(hello->answer) && is_recording(shared) &&
	       (int)(ordered(LOAD(shared->queue_tail)) - sent) < 0)
		wait_on(&hello->answer, 0, 10000000);
	if (ordered(LOAD(hello->answer)) == ANSWER_TRACE && ordered(hello->mask_bytes) <= MASK_BYTES) {
		if (ordered(hello->cautions) & CAUTION_HIDDEN_CHILDREN) {
			STORE(process->wary, 1);
			publish(process);
		}
		_trmodule.mask_bytes = ordered(hello->mask_bytes);
		copy_words(__start_trtools_names, table, table_bytes);
		copy_words(_trmask, table + table_bytes, _trmodule.mask_bytes);
	}
	detach_segment(hello);
}

/*
 * tracex -p writes into a module from outside, so dlclose must wait for it. Its
 * sign is the process's id in the last word of the first stack, which Linux
 * leaves unused after the program's path, and which is never unmapped.
 */
static volatile u32 *attach_sign;

static void find_attach_sign(void)
{
	const char *end = (const char *)auxiliary_value(AT_EXECFN);
	while (end && *end++) {
	}
	if (end && ((word)end + sizeof(word)) % 4096 == 0)
		attach_sign = (volatile u32 *)end;
}

static void finish(void)
{
	(void)EXCHANGE(WORD(_trmodule.address), 0);
	/* Not for ever: tracex may have been killed. */
	for (int tries = 0; tries < 2000 && attach_sign && *attach_sign; tries++) {
		u32 pid = ask_kernel(SYS_getpid);
		if (*attach_sign != pid)
			return;
		wait_on((u32 *)attach_sign, pid, 1000000);
	}
}

static void start(void)
{
	/* It may run more than once, and only a later run may be able to see the environment. */
	if (_trmodule.cookie)
		return;
	const u8 *random = (const u8 *)auxiliary_value(AT_RANDOM);
	u32 image = 0;
	for (int i = 0; random && i < 16; i++)
		image = (image ^ random[i]) * 0x9e3779b1 + (image >> 15);
	_trimage = image;
	_trfirst_stack = (word)random;
	find_clock();
	find_attach_sign();
	_trmodule.table = (word)__start_trtools_names;
	_trmodule.table_end = (word)__stop_trtools_names;
	_trmodule.mask = (word)_trmask;
	STORE(WORD(_trmodule.address), (word)&_trmodule);

	/* A set-uid program takes no orders from its caller. */
	const char *value = random && !auxiliary_value(AT_SECURE) ? find_variable((const char *)random) : 0;
	if (!value)
		return;
	_trmodule.segment = take_number(&value);
	_trmodule.cookie = take_number(&value);
	struct process *process = current_process();
	if (process)
		introduce(process);
}

/* Ahead of every constructor that a program can have. */
static void (*start_first)(void) __attribute__((used, section(".init_array.00000"))) = start;
static void (*finish_last)(void) __attribute__((used, section(".fini_array.00000"))) = finish;
#if defined(TRTOOLS_EXECUTABLE)
static void (*start_before_libraries)(void) __attribute__((used, section(".preinit_array"))) = start;
#endif

END_OF_RUNTIME
