/* What the portable C needs from MIPS: o32, n32 and n64, in either byte order. */

#define END_OF_RUNTIME
#define THREAD_POINTER_MAY_FAULT 0
#define THREAD_POINTER_BIAS 0x7000
/* A C library in microMIPS code registers its restartable sequences with another signature. */
#define SIGNATURE_MAY_DIFFER 1
/* A program meets tracex only from inside an emulator, which has no restartable sequences. */
#define IS_NATIVE_TO_TRACEX 0
#define HAS_LANE_TABLE 1
#define HOOKS_FIND_VALUES 0
#define CALLS_PUSH 0
/* A board's collector has no door, and an emulator's program can't use the host's. */
#define HAS_DOOR 0
/* The cycle counter has only 32 bits and may differ between cores, so it is of use only from an anchor. */
#define HAS_COUNTER 0
#define EPOCH_SHIFT SHORT_EPOCH_SHIFT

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
	SYS_getppid = NUMBER(64, 108, 108),
	SYS_prctl = NUMBER(192, 153, 153),
	SYS_gettid = NUMBER(222, 178, 178),
	SYS_futex = NUMBER(238, 194, 194),
	SYS_clock_gettime = NUMBER(263, 226, 222),
	SYS_getcpu = NUMBER(312, 275, 271),
	SYS_process_vm_readv = NUMBER(345, 309, 304),
	SYS_rseq = NUMBER(367, 331, 327),
	RSEQ_SIGNATURE = 0x0350000d,
	SIG_BLOCK = 1,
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

/* Each of the two is an address and a length. */
static inline long copy_from_thread(word tid, const word ours[2], const word theirs[2])
{
	return system_call(SYS_process_vm_readv, tid, (word)ours, 1, (word)theirs, 1);
}

/* The hooks pass registers by their numbers, from $2 to $11. */
#if _MIPS_SIM == _ABIO32
typedef u32 saved_register;
#else
typedef u64 saved_register;
#endif
#define SAVED_REGISTERS 12

/* rdhwr $3, N. Linux emulates it on processors that lack it, and does so fastest for $3. */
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

/* The ABI's bias is removed, so the C library's thread structure lies just below. */
static inline char *thread_pointer(void)
{
	return (char *)READ_HARDWARE(, 29) - THREAD_POINTER_BIAS;
}

/* That structure's size varies, so try each word of the 2K below, and then 0 to end the list. */
static inline long likely_tid_offset(u32 attempt)
{
	return attempt < 512 ? -4 * (long)(attempt + 1) : 0;
}

static inline u64 read_counter(void)
{
	return (u32)READ_HARDWARE(volatile, 2);
}

static inline int has_cpu_register(void)
{
	return 1;
}

static inline u32 read_cpu_register(void)
{
	return READ_HARDWARE(volatile, 0);
}

/* A word that a restartable sequence compares or stores. */
struct access {
	const volatile void *place;
	u32 value;
};

/* Makes the stores up to `last`, which commits them, if all the words before `stores` have their values. */
extern int _trsequence(struct rseq *, const struct access *checks, const struct access *stores,
		       const struct access *last) __attribute__((visibility("hidden")));

/* Programs of any ABI may share a lane, so all of them use only the low halves of its wide fields. */
#define LOW_HALF(field) ((u32 *)&(field) + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))

static inline struct access *add_access(struct access *next, const void *place, u32 value)
{
	next->place = place;
	next->value = value;
	return next + 1;
}

static inline struct access *add_copy(struct access *next, char *to, const void *from, word bytes)
{
	for (word i = 0; i < bytes; i += 4)
		next = add_access(next, to + i, ((const u32 *)from)[i / 4]);
	return next;
}

enum { LANE_CHECKS = 4 };

/*
 * The thread must still be on the CPU, nothing may have been appended to the lane (not even
 * a whole lap), and no signal handler may have given the thread a later order.
 */
static inline struct access *add_checks(struct access *next, const struct append *append)
{
	next = add_access(next, &append->rseq->cpu_id, append->cpu);
	next = add_access(next, LOW_HALF(append->buffer->number), append->number);
	next = add_access(next, &append->thread->order, append->order);
	return add_access(next, LOW_HALF(append->lane->cursor), append->cursor);
}

/*
 * Writes a record at offset `at` of the pool, after `buffer` if it begins one, and leaves the lane
 * without an owner. Slots that are left over in the buffer before are marked as a record would be.
 */
__attribute__((noinline)) static int append_record(const struct append *append, char *pool, word at,
						   const struct buffer *buffer, const struct record *record)
{
	struct access list[LANE_CHECKS + (sizeof *buffer + sizeof *record) / 4 + 4];
	struct access *next = add_access(add_checks(list, append), LOW_HALF(append->lane->owner), 0);
	if (buffer) {
		if (append->cursor % BUFFER_BYTES)
			next = add_access(next, &((struct event *)(pool + append->cursor))->word, RECORD_EVENT);
		next = add_copy(next, pool + at, buffer, sizeof *buffer);
		at += sizeof *buffer;
	}
	next = add_copy(next, pool + at, record, sizeof *record);
	next = add_access(next, &append->lane->epoch, append->epoch);
	add_access(next, LOW_HALF(append->lane->cursor), at + sizeof *record);
	return _trsequence(append->rseq, list, list + LANE_CHECKS, next);
}

/* Makes `token` the lane's owner. */
static inline int claim_lane(const struct append *append, u64 token)
{
	struct access list[LANE_CHECKS + 1], *store = add_checks(list, append);
	add_access(store, LOW_HALF(append->lane->owner), token);
	return _trsequence(append->rseq, list, store, store);
}

#ifdef TRTOOLS_EXECUTABLE
__asm__(".set .Lnever_unloaded, 1");
#endif

#define TEXT_OF(value) #value
#define TELL_ASSEMBLER(name, value) __asm__(".set .L" #name ", " TEXT_OF(value));
TELL_ASSEMBLER(POINTER_BYTES, __SIZEOF_POINTER__)
TELL_ASSEMBLER(BYTE_ORDER, __BYTE_ORDER__)
TELL_ASSEMBLER(BIAS, THREAD_POINTER_BIAS)
#if _MIPS_SIM == _ABIO32
TELL_ASSEMBLER(REGISTER_BYTES, 4)
#else
TELL_ASSEMBLER(REGISTER_BYTES, 8)
#endif
#if __mips_isa_rev >= 2
TELL_ASSEMBLER(HAS_INSERT, 1)
#else
TELL_ASSEMBLER(HAS_INSERT, 0)
#endif
#if __mips_isa_rev >= 6
TELL_ASSEMBLER(HAS_HI_LO, 0)
#else
TELL_ASSEMBLER(HAS_HI_LO, 1)
#endif
