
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
