/* What the portable C needs from MIPS: o32, n32 and n64, in either byte order. */

#define END_OF_RUNTIME
#define THREAD_POINTER_MAY_FAULT 0
#define HAS_LANES 0
/* A board's collector has no door, and an emulator's program can't use the host's. */
#define HAS_DOOR 0
/* The cycle counter has only 32 bits and differs between cores, so time comes from the vDSO. */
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
	SYS_getppid = NUMBER(64, 108, 108),
	SYS_prctl = NUMBER(192, 153, 153),
	SYS_gettid = NUMBER(222, 178, 178),
	SYS_futex = NUMBER(238, 194, 194),
	SYS_clock_gettime = NUMBER(263, 226, 222),
	SYS_getcpu = NUMBER(312, 275, 271),
	SYS_process_vm_readv = NUMBER(345, 309, 304),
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

/* The ABI's bias of 0x7000 is removed, so the C library's thread structure lies just below. */
static inline char *thread_pointer(void)
{
	return (char *)READ_HARDWARE(, 29) - 0x7000;
}

/* That structure's size varies, so try each word of the 2K below, and then 0 to end the list. */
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
