
/* What the modules of a process share, and what each keeps for itself. */

/* One of the segments that a recording's extension names. */
struct mapping {
	u32 cookie; /* The cookie of the recording whose segment is mapped; 0 for none. */
	char *start; /* Once the recording is over, this points to pages of zeros. */
	word bytes, reserved; /* The segment's size, and that of the largest that has been here. */
};

/* A thread that is asleep in a wait for room, and when that wait began. */
struct waiter {
	u32 tid;
	u64 since;
};

enum { WAITERS = 128, NAME_BYTES = 16, GATES = 16 };
enum { ASKS_FOR_COPIES = 1, COPIES_ITSELF };

/*
 * The state that all modules of a process share. The first to join makes it; it is never freed.
 * That module may be from release 0.1.0, so fields are only ever added at the end.
 */
struct process {
	u32 image, check; /* Another module recognises the structure by these. */
	u32 lock;
	u32 cookie; /* The cookie of the recording that is mapped; 0 for none. */
	struct shared *shared; /* Once the recording is over, this points to pages of zeros. */
	u32 cpus;
	struct hot *hot;
	long tid_offset, rseq_offset; /* From the thread pointer; 0 if unknown. */
	u32 must_ask_ids; /* Set if only a system call can tell which thread is running. */
	u32 emulated; /* Set if the program runs under an emulator such as qemu-user. */
	u32 paused, resumes;
	struct waiter waiters[WAITERS]; /* By thread id. Where two threads collide, the later one wins. */
	u32 extended_cookie; /* The cookie of the recording that the rest is about. */
	u32 has_extension, never_waits, only_pid, spill_records;
	word lane_bytes;
	struct mapping pool, flight, annex, desk;
	word shared_bytes; /* The size of what is mapped at `shared`; 0 if release 0.1.0 mapped it. */
	u32 is_compact, is_swapped;
	u32 door, network; /* As in struct module. */
	u32 cautions; /* Those of all its modules. */
	u32 native_pid; /* This process or its latest known ancestor, if that has the ids that tracex sees. */
	u32 known_troubles, troubles; /* A bit for each that it has had, and for each that tracex is yet to be told of. */
	u32 is_shrunk; /* Set while mlockall runs, when only the first page of each segment is mapped. */
	u32 is_sealed; /* Set for good once a system call or a read of the counter could kill it. */
	u32 name[NAME_BYTES / 4]; /* The name that tracex has for the process. */
	u32 copying; /* How it reads the memory that a value points to; 0 until it first does. */
};

/* The page that a forked child finds wiped. */
struct own_page {
	struct hot hot;
	struct hotpool hotpool;
#if HAS_LANE_TABLE
	struct lanetable table;
#endif
	u32 cookie; /* The cookie of the recording that the next three are about. */
	u32 birth; /* Tells this process from all others, whatever PID namespaces they are in. */
	u32 is_native; /* Set once it is known that its ids are those that tracex sees. */
	u32 pid; /* The id that records carry, if tracex has been asked; else 0. */
	u32 locker; /* The thread that is in mlockall. */
#if HAS_DOOR
	struct {
		int threads;
	} __attribute__((aligned(64))) gates[GATES]; /* How many threads are using the shared memory. */
#endif
};

_Static_assert(sizeof(struct process) <= 4096 && sizeof(struct own_page) <= 4096, "release 0.1.0 maps one page for each");

#ifdef TRTOOLS_AGENT
#define IS_AGENT 1
/* tracex gives it a bit vector of the size that its module needs. */
#define _trmask ((u32 *)(word)_trmodule.mask)
#else
#define IS_AGENT 0
/* The section must exist even in a module with no traced function. */
static u32 names_padding __attribute__((section("trtools_names"), used));
extern char __start_trtools_names[] __attribute__((visibility("hidden")));
extern char __stop_trtools_names[] __attribute__((visibility("hidden")));

PER_MODULE u32 _trmask[MASK_BYTES / 4];
#endif
PER_MODULE struct module _trmodule = {.magic = MAGIC, .layout = REVISION};
PER_MODULE struct process *_trprocess;
static const u64 no_fast_path = 0;
/* What the hooks read. It is never 0 once they can run, which saves them a test. */
#if HAS_LANE_TABLE
extern const struct hot *_trhot __attribute__((visibility("hidden")));
#else
PER_MODULE const struct hot *_trhot = IS_AGENT ? (const struct hot *)&no_fast_path : 0;
#endif
PER_MODULE u32 _trimage, _trlock;
PER_MODULE long _trrseq; /* The process's rseq_offset, where the hooks can always read it. */
PER_MODULE word _trfirst_stack; /* An address just above the frames of the first thread. */
PER_MODULE word *_tranchor; /* Where the process's modules keep the address of what they share; or 0. */
PER_MODULE u32 _trlisted; /* How much of the list of functions to turn off the module has read. */
PER_MODULE u32 _trpaused; /* Set if trtools_pause() was called before any recording began. */

/* Reads what the kernel told the process when it began. */
static void learn_of_process(void)
{
	const u8 *random = (const u8 *)auxiliary_value(AT_RANDOM);
	u32 image = 0;
	for (int i = 0; random && i < 16; i++)
		image = (image ^ random[i]) * 0x9e3779b1 + (image >> 15);
	_trimage = image;
	_trfirst_stack = (word)random;
	_tranchor = find_anchor(random);
	find_clock();
}

static int is_recording(struct shared *shared)
{
	return (PEEK(shared->collector) & swap_if_needed(COLLECTOR_ALIVE)) != 0;
}

static int has_option(struct shared *shared, u32 option)
{
	return (shared->options & swap_if_needed(option)) != 0;
}

static struct extension *extension_of(struct shared *shared)
{
	return (struct extension *)((char *)shared + EXTENSION_AT);
}

static struct own_page *own_page(struct process *process)
{
	return (struct own_page *)process->hot;
}

static struct desk *desk_of(struct process *process)
{
	return process->desk.cookie ? (struct desk *)process->desk.start : 0;
}

static struct annex *annex_of(struct process *process)
{
	return PEEK(process->annex.cookie) ? (struct annex *)process->annex.start : 0;
}

static word recipes_of(struct process *process)
{
	return (word)process->annex.start + __builtin_offsetof(struct annex, recipes);
}

static word lane_stride(int is_compact)
{
	return is_compact ? PAGE_BYTES : sizeof(struct lane);
}

static struct lane *lane_of(struct process *process, u32 cpu)
{
	return (struct lane *)((char *)(process->shared + 1) + cpu * lane_stride(process->is_compact));
}

static void note_trouble(struct process *process, u32 trouble)
{
	u32 bit = 1U << trouble;
	if (!(PEEK(process->known_troubles) & bit)) {
		__atomic_fetch_or(&process->known_troubles, bit, __ATOMIC_RELAXED);
		__atomic_fetch_or(&process->troubles, bit, __ATOMIC_RELAXED);
	}
}

static u32 cached_tid(struct process *process)
{
	return *(volatile u32 *)(thread_pointer() + process->tid_offset);
}

/* Where the C library keeps the thread's id, from the thread pointer; 0 if that is not known. */
static long find_tid_offset(void)
{
	if (!has_thread_pointer())
		return 0;
	u32 tid = ask_kernel(SYS_gettid);
	/* A 64-bit kernel stores a 64-bit address here, even for a 32-bit program. */
	word halves[2] = {0, 0};
	system_call(SYS_prctl, PR_GET_TID_ADDRESS, (word)halves, 0, 0, 0);
	u32 *address = (u32 *)(halves[0] | halves[1]);
	long offset = (char *)address - thread_pointer();
	/* Since glibc 2.43 that is the address of a join state, which is 2 or 3 while the thread runs. */
	int is_ambiguous = tid == 2 || tid == 3;
	if (!is_ambiguous && offset > -4096 && offset < 4096 && LOAD(*address) == tid)
		return offset;
	long found = 0;
	for (u32 attempt = 0; (!found || is_ambiguous) && (offset = likely_tid_offset(attempt)); attempt++) {
		address = (u32 *)(thread_pointer() + offset);
		if (!word_equals(address, tid))
			continue;
		/* Its neighbour may be the process's id, in older C libraries, or half of a pointer that happens to be equal. */
		if (found || (likely_tid_offset(attempt + 1) == offset - 4 && word_equals(address - 1, tid)))
			return 0;
		found = offset;
	}
	return found;
}

static long find_rseq_offset(void)
{
	extern const long __rseq_offset __attribute__((weak));
	extern const u32 __rseq_size __attribute__((weak));
	enum { SIZE = 32, NEARBY = 4096, MOST_STORAGE = 32 << 20, AT_RSEQ_FEATURE_SIZE = 27 };
	if (&__rseq_size) {
		long offset = __rseq_size ? __rseq_offset + THREAD_POINTER_BIAS : 0;
		word size = __rseq_size > SIZE ? __rseq_size : SIZE;
		int is_foreign = SIGNATURE_MAY_DIFFER && offset &&
				 system_call(SYS_rseq, (word)thread_pointer() + offset, size, 0, RSEQ_SIGNATURE, 0) == -EPERM;
		return is_foreign ? 0 : offset;
	}
	/*
	 * The agent lacks those symbols, and mold leaves them unresolved, so search for the area.
	 * Registering a second one always fails: with EBUSY at the address of the thread's
	 * own area, and with EINVAL at any other.
	 */
	if (system_call(SYS_rseq, -4096UL, SIZE, 0, RSEQ_SIGNATURE, 0) != -EINVAL)
		return 0;
	/*
	 * Up to glibc 2.40 the area is in the thread's structure, above the thread pointer. Since then it
	 * lies below all static thread-local storage, and has the kernel's own size if that is larger.
	 */
	word kernels_size = auxiliary_value(AT_RSEQ_FEATURE_SIZE);
	for (long offset = NEARBY; offset > -MOST_STORAGE; offset -= SIZE) {
		word size = offset < 0 && kernels_size > SIZE ? kernels_size : SIZE;
		long result = system_call(SYS_rseq, (word)thread_pointer() + offset, size, 0, RSEQ_SIGNATURE, 0);
		if (result != -EINVAL)
			return result == -EBUSY ? offset : 0;
	}
	return 0;
}

/* Makes the state for a process that has `shared` mapped. */
static struct process *new_process(struct shared *shared)
{
	struct process *process = map_zeros(0, sizeof *process);
	if (!process || !(process->hot = map_zeros(0, sizeof(struct own_page))))
		return 0;
	process->tid_offset = find_tid_offset();
	process->rseq_offset = process->tid_offset ? find_rseq_offset() : 0;
	/*
	 * A real kernel refuses this advice for shared memory, but qemu-user accepts and
	 * ignores it.
	 */
	process->emulated = system_call(SYS_madvise, (word)shared, 1, MADV_WIPEONFORK, 0, 0) != -EINVAL;
	process->must_ask_ids = !process->tid_offset || process->emulated ||
		system_call(SYS_madvise, (word)process->hot, 1, MADV_WIPEONFORK, 0, 0) != 0;
	process->image = _trimage;
	STORE(process->check, ~_trimage);
	return process;
}

/* The process's state, if this module or another of the present release has made it. */
static struct process *known_process(void)
{
	struct process *process = PEEK(_trprocess);
	return process || !_tranchor ? process : (struct process *)LOAD(*_tranchor);
}

/*
 * Modules share no symbol. Those of release 0.1.0 find their process's state through an address
 * left in the recording. Another process may have left that address, so it is checked before use.
 */
static word *home_in(struct shared *shared)
{
	return &WORD(shared->homes[_trimage % HOMES]);
}

static struct process *find_process(struct shared *shared)
{
	struct process *process = known_process();
	if (process)
		return process;
	process = (struct process *)LOAD(*home_in(shared));
	if (!process || !word_equals(&process->image, _trimage) || process->check != ~_trimage)
		process = new_process(shared);
	/* Under tracex -p, two modules may join at once. */
	word first = 0;
	if (_tranchor && !__atomic_compare_exchange_n(_tranchor, &first, (word)process, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		return (struct process *)first;
	return process;
}

/* Whether the process's parent is `pid`. A child in a new PID namespace sees 0, or an id of that namespace. */
static int is_child_of(struct process *process, u32 pid)
{
	return !(process->cautions & CAUTION_SANDBOXED) && ask_kernel(SYS_getppid) == pid;
}

/* Notes a process that has just joined, or been forked. */
static void note_birth(struct process *process, u32 pid)
{
	struct own_page *own = own_page(process);
	struct desk *desk = desk_of(process);
	u32 ancestor = process->native_pid;
	do
		own->birth = desk ? add_shared(&desk->births, 1) + 1 : 0;
	while (desk && !own->birth);
	/* A recorder with no desk takes ids as they come. */
	own->is_native = !desk || (ancestor && ((ancestor == pid && pid != 1) || is_child_of(process, ancestor)));
	process->native_pid = own->is_native ? pid : 0;
	own->pid = 0;
	STORE(own->cookie, process->cookie);
}

static int suits_lanes(struct process *process)
{
	struct shared *shared = process->shared;
	if (!has_option(shared, OPTION_ANCHORED))
		return HAS_COUNTER && !has_option(shared, OPTION_NO_COUNTER);
	/*
	 * A board's collector gives no birth numbers, so a child with its parent's id would pass for that. And
	 * the runtime of release 0.1.0 would follow a newer module onto the fast path, to buffers that nobody reads.
	 */
	return process->pool.cookie && !process->hot->stale_tid && !LOAD(extension_of(shared)->has_old_runtime);
}

static void fill_lane_table(struct process *process)
{
#if HAS_LANE_TABLE
	volatile struct lanetable *table = &own_page(process)->table;
	table->pool = (word)process->pool.start;
	table->mask = (process->pool.bytes - 1) & -sizeof(struct event);
	for (u32 cpu = 0; cpu < sizeof table->lanes / sizeof *table->lanes; cpu++)
		table->lanes[cpu] = cpu < process->cpus ? (word)lane_of(process, cpu) : (word)&table->nobody;
#endif
	(void)process;
}

/* Fills in the page that the hooks read: on joining, after a fork, and when its facts change. */
OUT_OF_LINE static void update_hot_page(struct process *process)
{
	struct own_page *own = own_page(process);
	struct hot *hot = process->hot;
	struct signals before;
	lock(&process->lock, &before);
	u32 pid = hot->pid;
	if (!pid) {
		pid = ask_kernel(SYS_getpid);
		hot->stale_tid = !process->must_ask_ids && cached_tid(process) != ask_kernel(SYS_gettid);
	}
	if (own->cookie != process->cookie && !process->is_shrunk)
		note_birth(process, pid);
	hot->tid = process->tid_offset;
	hot->lanes = (word)lane_of(process, 0);
	hot->cpus = own->locker || process->is_shrunk ? 0 : process->cpus;
	/*
	 * The low 22 bits are left for a thread id. After the token changes, no thread owns
	 * a lane. The flipped bit keeps birth numbers apart from the ids that release 0.1.0 uses.
	 */
	hot->token = (u64)own->birth << 42 | (u64)(((process->image + process->resumes) ^ 0x80000) & 0xfffff) << 22;
	int fast = !process->must_ask_ids && !process->paused && suits_lanes(process);
	if (fast)
		fill_lane_table(process);
	STORE(WORD(hot->rseq), fast ? process->rseq_offset : 0);
	STORE(hot->pid, pid);
	unlock(&process->lock, &before);
}
