
/* Joining and leaving a recording. */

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

enum { WAITERS = 128 };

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
	struct mapping pool, flight, off_list;
};

_Static_assert(sizeof(struct process) <= 4096, "release 0.1.0 maps one page for it");

__asm__(".pushsection trtools_names,\"aw\",@progbits\n.balign 4\n.4byte 0\n.popsection");
extern char __start_trtools_names[] __attribute__((visibility("hidden")));
extern char __stop_trtools_names[] __attribute__((visibility("hidden")));

PER_MODULE u32 _trmask[MASK_BYTES / 4];
PER_MODULE struct module _trmodule = {.magic = MAGIC, .layout = REVISION};
PER_MODULE struct process *_trprocess;
/* What the hooks read. It is never 0 once they can run, which saves them a test. */
PER_MODULE const struct hot *_trhot;
static const u64 no_fast_path = 0;
PER_MODULE u32 _trimage, _trlock;
PER_MODULE long _trrseq; /* The process's rseq_offset, where the hooks can always read it. */
PER_MODULE word _trfirst_stack; /* An address just above the frames of the first thread. */
PER_MODULE u32 _trlisted; /* How much of the list of functions to turn off the module has read. */
PER_MODULE u32 _trpaused; /* Set if trtools_pause() was called before any recording began. */

static int is_recording(struct shared *shared)
{
	return (PEEK(shared->collector) & swap_if_needed(COLLECTOR_ALIVE)) != 0;
}

static int has_option(struct shared *shared, u32 option)
{
	return (shared->options & swap_if_needed(option)) != 0;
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

/* Whether *address is `value`. A futex does the reading, so a bad address causes no fault. */
static int word_equals(u32 *address, u32 value)
{
	return wait_on(address, value, 0) == -ETIMEDOUT;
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
	if (offset > -4096 && offset < 4096 && LOAD(*address) == tid)
		return offset;
	for (u32 attempt = 0; (offset = likely_tid_offset(attempt)); attempt++) {
		address = (u32 *)(thread_pointer() + offset);
		/*
		 * Older C libraries keep the process's id right after the thread's, and it
		 * may be equal.
		 */
		if (word_equals(address, tid))
			return word_equals(address - 1, tid) ? offset - 4 : offset;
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
	 * The mold linker leaves those symbols unresolved, so search for the area.
	 * Registering a second one always fails: with EBUSY at the address of the thread's
	 * own area, and with EINVAL at any other.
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
	process->cpus = swap_if_needed(shared->cpus);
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

/*
 * Modules share no symbol, so they find their process's state through an address left in
 * the recording. Another process may have left that address, so it is checked before use.
 */
static struct process *find_process(struct shared *shared)
{
	word *home = &WORD(shared->homes[_trimage % HOMES]);
	struct process *process = _trprocess;
	if (!process) {
		process = (struct process *)LOAD(*home);
		if (!process || !word_equals(&process->image, _trimage) || process->check != ~_trimage)
			process = new_process(shared);
	}
	STORE(*home, (word)process);
	return process;
}

/* Fills in the page that the hooks read: on joining, after a fork, and when its facts change. */
OUT_OF_LINE static void update_hot_page(struct process *process)
{
	struct hot *hot = process->hot;
	struct signals before;
	lock(&process->lock, &before);
	u32 pid = hot->pid;
	if (!pid) {
		pid = ask_kernel(SYS_getpid);
		hot->stale_tid = !process->must_ask_ids && cached_tid(process) != ask_kernel(SYS_gettid);
	}
	hot->tid = process->tid_offset;
	hot->lanes = (word)lane_of(process, 0);
	hot->cpus = process->cpus;
	/*
	 * The low 22 bits are left for a thread id. After the token changes, no thread owns
	 * a lane.
	 */
	hot->token = (u64)pid << 42 | (u64)((process->image + process->resumes) & 0xfffff) << 22;
	int fast = !process->must_ask_ids && !process->paused &&
		   !has_option(process->shared, OPTION_NO_COUNTER);
	STORE(WORD(hot->rseq), fast ? process->rseq_offset : 0);
	STORE(hot->pid, pid);
	unlock(&process->lock, &before);
}

static struct shared *open_recording(u32 segment, u32 cookie)
{
	struct shared *shared = attach_segment(segment, 0);
	if (!shared)
		return 0;
	int swapped = IS_BIG_ENDIAN && shared->magic == swap_bytes(MAGIC) && shared->cookie == swap_bytes(cookie);
	if (swapped || (shared->magic == MAGIC && shared->cookie == cookie)) {
		_trswapped = swapped;
		if (swap_if_needed(shared->layout) != LAYOUT)
			STORE(shared->mismatched, swap_if_needed(ask_kernel(SYS_getpid)));
		else if (is_recording(shared))
			return shared;
	}
	detach_segment(shared);
	return 0;
}

/* Threads may still be in hooks that use the memory, so it is replaced and not unmapped. */
static void clear_mapping(struct mapping *mapping)
{
	if (EXCHANGE(mapping->cookie, 0))
		map_zeros(mapping->start, mapping->reserved);
}

static int map_segment(struct mapping *mapping, u32 cookie, u32 segment, u64 bytes)
{
	char *start = bytes != (word)bytes ? 0 : attach_segment(segment, bytes <= mapping->reserved ? mapping->start : 0);
	if (!start)
		return 0;
	system_call(SYS_madvise, (word)start, bytes, MADV_DONTDUMP, 0, 0);
	mapping->reserved = start == mapping->start ? mapping->reserved : bytes;
	mapping->start = start;
	mapping->bytes = bytes;
	STORE(mapping->cookie, cookie);
	return 1;
}

/* Maps the segments that the recording's extension names. Without them, the queue serves. */
static void map_extension(struct process *process)
{
	struct extension *extension = (struct extension *)((char *)process->shared + EXTENSION_AT);
	clear_mapping(&process->pool);
	clear_mapping(&process->flight);
	clear_mapping(&process->off_list);
	u32 cookie = process->extended_cookie = process->cookie;
	process->has_extension = swap_if_needed(extension->revision) == REVISION;
	process->only_pid = process->has_extension ? swap_if_needed(extension->only_pid) : 0;
	u32 spill_records = process->has_extension ? swap_if_needed(extension->spill_records) : 0;
	process->never_waits = spill_records != 0;
	u32 off_segment = process->has_extension ? swap_if_needed(extension->off_segment) : 0;
	int is_mapped = 1;
	if (spill_records) {
		process->spill_records = spill_records;
		is_mapped = map_segment(&process->flight, cookie, swap_if_needed(extension->flight_segment),
					sizeof(struct flight) + (u64)spill_records * sizeof(struct record));
	}
	u32 buffers = extension->lane_buffers;
	if (HAS_LANES && process->has_extension && is_mapped && buffers && process->rseq_offset) {
		process->lane_bytes = (word)buffers * BUFFER_BYTES;
		is_mapped = map_segment(&process->pool, cookie, extension->pool_segment, process->cpus * process->lane_bytes);
	}
	if (off_segment)
		is_mapped &= map_segment(&process->off_list, cookie, off_segment - 1, sizeof(struct offlist));
	if (!is_mapped)
		STORE(extension->unmapped, swap_if_needed(ask_kernel(SYS_getpid)));
}

/* Whether --no-children leaves this process out. */
static int is_left_out(struct process *process, u32 pid)
{
	return process->only_pid && pid != process->only_pid;
}

/*
 * Makes `shared` the process's recording. Threads may still be in hooks that use an earlier
 * recording, so the new one is mapped over it, at the same address.
 */
static int map_recording(struct process *process, struct shared *shared, u32 segment)
{
	struct signals before;
	lock(&process->lock, &before);
	u32 cookie = swap_if_needed(shared->cookie);
	if (process->cookie != cookie && process->cpus == swap_if_needed(shared->cpus) &&
	    (process->shared == shared || attach_segment(segment, process->shared))) {
		process->cookie = cookie;
		system_call(SYS_madvise, (word)process->shared, segment_bytes(process->cpus),
			    MADV_DONTDUMP, 0, 0);
	}
	if (process->cookie == cookie && process->extended_cookie != cookie)
		map_extension(process);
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
OUT_OF_LINE static struct process *join(void)
{
	struct signals before;
	lock(&_trlock, &before);
	if (!_trmodule.hot) {
		u32 segment = _trmodule.segment, cookie = _trmodule.cookie;
		struct shared *shared = cookie ? open_recording(segment, cookie) : 0;
		struct process *process = shared ? find_process(shared) : 0;
		if (process && map_recording(process, shared, segment)) {
			_trprocess = process;
			_trlisted = 0;
			_trrseq = process->rseq_offset;
			process->paused |= EXCHANGE(_trpaused, 0);
			process->must_ask_ids |= _trmodule.cautions & CAUTION_HIDDEN_CHILDREN;
			update_hot_page(process);
			STORE(_trhot, process->hot);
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

/* Stops this module's tracing and unmaps the segments, if the recording is over or is not for this process. */
OUT_OF_LINE static void leave(struct process *process)
{
	struct signals before, blocked;
	lock(&_trlock, &before);
	lock(&process->lock, &blocked);
	if (!is_recording(process->shared) || (process->hot->pid && is_left_out(process, process->hot->pid))) {
		/* If `hot` is 0, tracex -p has already set the module up for a new recording. */
		if (_trmodule.hot)
			switch_off();
		if (process->cookie)
			map_zeros(process->shared, segment_bytes(process->cpus));
		clear_mapping(&process->pool);
		clear_mapping(&process->flight);
		clear_mapping(&process->off_list);
		process->cookie = process->extended_cookie = 0;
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
		update_hot_page(process);
	if (is_left_out(process, process->hot->pid)) {
		leave(process);
		return 0;
	}
	return process;
}
