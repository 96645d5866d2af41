/*
 * Of the C library, the runtime uses only getauxval and errno, because the program may have
 * replaced malloc, or may be the C library itself. The runtime's global symbols are hidden,
 * so that each module (an executable or a shared library) has its own, and weak, so that
 * the runtime can be linked twice.
 */
#define PER_MODULE __attribute__((weak, visibility("hidden"), used))
/* Keeps a function out of line, away from the code that runs at every event. */
#define OUT_OF_LINE __attribute__((noinline))

/* PEEK is an atomic load with no ordering, which saves a barrier on MIPS. */
#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)
#define EXCHANGE(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)
#define COMPARE_SWAP(place, old, new, order) \
	__atomic_compare_exchange_n(&(place), &(u32){old}, new, 0, __ATOMIC_##order, __ATOMIC_RELAXED)

#define IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* WORD is the part of a u64 that holds an address, as a 32-bit machine has no wider atomics. */
typedef word __attribute__((may_alias)) part_of_u64;
#define WORD(field) ((part_of_u64 *)&(field))[IS_BIG_ENDIAN && sizeof(word) == 4]

/*
 * Set if shared memory, which is in the collector's byte order, is not in ours (under
 * qemu-user).
 */
PER_MODULE u32 _trswapped;

static inline u32 swap_bytes(u32 value)
{
	return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
}

static inline int is_swapped(void)
{
	return IS_BIG_ENDIAN && _trswapped;
}

/* Converts between our byte order and the collector's, in either direction. */
static inline u32 swap_if_needed(u32 value)
{
	return is_swapped() ? swap_bytes(value) : value;
}

static inline u64 swap64_if_needed(u64 value)
{
	return is_swapped() ? (u64)swap_bytes(value) << 32 | swap_bytes(value >> 32) : value;
}

/* Adds to a word of shared memory, and returns what it was. */
static inline u32 add_shared(u32 *place, u32 amount)
{
	if (!is_swapped())
		return ADD(*place, amount);
	u32 old;
	do
		old = LOAD(*place);
	while (!COMPARE_SWAP(*place, old, swap_if_needed(swap_if_needed(old) + amount), SEQ_CST));
	return swap_if_needed(old);
}

enum {
	EPERM = 1,
	EINTR = 4,
	EAGAIN = 11,
	ENOMEM = 12,
	EBUSY = 16,
	EINVAL = 22,
	PROT_READ_WRITE = 3,
	MAP_SHARED = 1,
	MAP_PRIVATE = 2,
	MAP_FIXED = 0x10,
	MREMAP_MAYMOVE = 1,
	MREMAP_FIXED = 2,
	MADV_DONTDUMP = 16,
	MADV_WIPEONFORK = 18,
	IPC_RMID = 0,
	SHM_NORESERVE = 010000,
	SHM_REMAP = 040000,
	FUTEX_WAIT = 0,
	FUTEX_WAKE = 1,
	PR_SET_NAME = 15,
	PR_GET_NAME = 16,
	PR_SET_SECCOMP = 22,
	PR_SET_NO_NEW_PRIVS = 38,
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

/* Returns the address, or minus the error number. */
static long attach_segment(u32 segment, void *at)
{
	return system_call(SYS_shmat, segment, (word)at, at ? SHM_REMAP : 0, 0, 0);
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

static void nap(long nanoseconds)
{
	wait_on(&(u32){0}, 0, nanoseconds);
}

/* Whether *address is `value`. A futex does the reading, so a bad address causes no fault. */
static int word_equals(u32 *address, u32 value)
{
	return wait_on(address, value, 0) == -ETIMEDOUT;
}

/* Whether so many bytes, at most a page, can be read. */
static int is_readable(const void *start, word bytes)
{
	enum { EFAULT = 14 };
	return wait_on((u32 *)((word)start & -4), -1, 0) != -EFAULT &&
	       (bytes == 1 || wait_on((u32 *)(((word)start + bytes - 1) & -4), -1, 0) != -EFAULT);
}

static u32 ask_kernel(long number)
{
	return system_call(number, 0, 0, 0, 0, 0);
}

/* The stores are volatile, or the compiler would turn the loop into a call of memcpy. */
static void copy_words(volatile void *to, const void *from, word bytes)
{
	for (word i = 0; i < bytes / 4; i++)
		((volatile u32 *)to)[i] = ((const u32 *)from)[i];
}

struct signals {
	word bits[SIGNAL_SET_BYTES / sizeof(word)];
};

static void block_signals(struct signals *before)
{
	static const struct signals all = {{[0 ... SIGNAL_SET_BYTES / sizeof(word) - 1] = -1UL}};
	system_call(SYS_rt_sigprocmask, SIG_SETMASK, (word)&all, (word)before, sizeof all, 0);
}

static void restore_signals(const struct signals *before)
{
	system_call(SYS_rt_sigprocmask, SIG_SETMASK, (word)before, 0, sizeof *before, 0);
}

/*
 * A spin lock for the rare steps. Signals are blocked while it is held, so that no handler
 * waits for its own thread. It holds the id of the process, so that a forked child can take
 * a lock that was held in its parent at the fork.
 */
static void lock(u32 *holder, struct signals *before)
{
	block_signals(before);
	u32 pid = ask_kernel(SYS_getpid);
	while (EXCHANGE(*holder, pid) == pid)
		ask_kernel(SYS_sched_yield);
}

static void unlock(u32 *holder, const struct signals *before)
{
	STORE(*holder, 0);
	restore_signals(before);
}
