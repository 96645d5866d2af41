
/*
 * The gate that C code passes before it uses the shared memory. Two rare things close it: an
 * mlockall, during which the memory is unmapped, and a move of the recording to files.
 */

/* A thread's use of the shared memory. */
struct visit {
	int *in_process; /* The count that it is in, for mlockall; or 0. */
	u32 *in_recording; /* The same, for a move. */
	u64 waiting_since; /* When the thread began to wait at the gate; or 0. */
};

static int uses_counter(struct shared *shared)
{
	return HAS_COUNTER && !has_option(shared, OPTION_NO_COUNTER);
}

/* The time in the units of the stamps, and never from the coarse clock. */
static u64 exact_time(struct shared *shared)
{
	return uses_counter(shared) ? read_counter() : read_monotonic();
}

#if HAS_DOOR
enum { MILLISECOND = 1000000 };

static void shrink(void *start, word bytes)
{
	system_call(SYS_mremap, (word)start, bytes, PAGE_BYTES, 0, 0);
}

/* Returns 0 if the segment is in use and can't be had back. Zeros from an earlier recording are given up. */
static int regrow(struct mapping *mapping)
{
	char *start = mapping->cookie ? as_address(grow_unlocked(mapping->start, mapping->bytes, 0)) : 0;
	mapping->start = start ? start : mapping->start;
	mapping->reserved = start ? mapping->bytes : mapping->start ? PAGE_BYTES : 0;
	return start || !mapping->cookie;
}

/* Maps again what shrink_recording unmapped. If that fails, the process is left with a page of zeros, and so stops recording. */
OUT_OF_LINE static void regrow_recording(struct process *process)
{
	struct signals before;
	lock(&process->lock, &before);
	if (process->is_shrunk) {
		word bytes = mapped_bytes(process);
		struct shared *shared = process->cookie ? as_address(grow_unlocked(process->shared, bytes, 0)) : 0;
		process->shared = shared ? shared : process->shared;
		process->shared_bytes = shared ? bytes : PAGE_BYTES;
		int is_whole = regrow(&process->desk) & regrow(&process->flight) & regrow(&process->pool) &
			       regrow(&process->annex) & (shared != 0);
		if (!is_whole && process->cookie) {
			struct source source;
			source.cookie = process->cookie;
			source.door = process->door;
			source.network = process->network;
			complain(&source, TROUBLE_NO_ROOM);
			unmap_recording(process);
		}
		/* Release 0.1.0 would map a later recording over the place, unless the number of CPUs differs. */
		process->cpus = shared ? process->cpus : 0;
		own_page(process)->hotpool.pool = (word)process->pool.start;
		own_page(process)->hotpool.recipes = recipes_of(process);
		STORE(process->is_shrunk, 0);
	}
	STORE(own_page(process)->locker, 0);
	unlock(&process->lock, &before);
	update_hot_page(process);
}

/* Waits until no other thread uses the shared memory. Returns 0 if one stays too long. */
static int wait_for_quiet(struct process *process)
{
	enum { RESTART_SEQUENCES = 1 << 7, REGISTER = 1 << 8, PATIENCE = 1000 };
	/* A hook that has begun is restarted, and finds that it has no lane. */
	system_call(SYS_membarrier, REGISTER, 0, 0, 0, 0);
	if (system_call(SYS_membarrier, RESTART_SEQUENCES, 0, 0, 0, 0) != 0)
		nap(10 * MILLISECOND);
	u32 gate = 0;
	for (u32 tries = 0; gate < GATES && tries < PATIENCE;) {
		if (LOAD(own_page(process)->gates[gate].threads) <= 0)
			gate++;
		else
			nap(MILLISECOND), tries++;
	}
	return gate == GATES;
}

/* Unmaps all but the first page of each segment, and returns whether it could. Signals must be blocked. */
static int shrink_recording(struct process *process)
{
	struct own_page *own = own_page(process);
	while (!COMPARE_SWAP(own->locker, 0, ask_kernel(SYS_gettid), SEQ_CST))
		nap(MILLISECOND);
	update_hot_page(process);
	if (!wait_for_quiet(process)) {
		regrow_recording(process);
		return 0;
	}
	struct signals before;
	lock(&process->lock, &before);
	struct mapping *mappings[] = {&process->pool, &process->flight, &process->annex, &process->desk};
	STORE(process->is_shrunk, 1);
	shrink(process->shared, mapped_bytes(process));
	for (u32 i = 0; i < sizeof mappings / sizeof *mappings; i++)
		if (mappings[i]->start)
			shrink(mappings[i]->start, mappings[i]->reserved);
	unlock(&process->lock, &before);
	return 1;
}

OUT_OF_LINE static void wait_for_mlockall(struct process *process)
{
	u32 locker = LOAD(own_page(process)->locker);
	/* Nobody else will end it in a forked child, or if the program has its own traced mlockall. */
	if (!locker || locker == ask_kernel(SYS_gettid))
		regrow_recording(process);
	else
		nap(MILLISECOND / 10);
}

static int map_again(struct mapping *mapping, const struct source *source, u32 part)
{
	return !mapping->cookie || map_segment(mapping, source, part, 0, mapping->bytes);
}

/* Waits until the recording has moved, and maps the files in place of the segments. */
OUT_OF_LINE static void follow_move(struct process *process)
{
	while (whereabouts(process->shared) == MOVING && is_recording(process->shared))
		wait_on(&extension_of(process->shared)->whereabouts, MOVING, 10 * MILLISECOND);
	struct signals before;
	lock(&process->lock, &before);
	if (whereabouts(process->shared) >= MOVING) {
		struct source source;
		source.cookie = process->cookie;
		source.door = process->door;
		source.network = process->network;
		source.has_files = 0;
		/* The first part goes last, since it opens the gate. */
		if (process->cautions & CAUTION_SANDBOXED || !fetch_files(&source) ||
		    !map_again(&process->desk, &source, PART_DESK) || !map_again(&process->pool, &source, PART_POOL) ||
		    !map_again(&process->flight, &source, PART_FLIGHT) || !map_again(&process->annex, &source, PART_ANNEX) ||
		    !as_address(map_part(&source, PART_FIRST, 0, mapped_bytes(process), process->shared))) {
			STORE(process->shared->mismatched, ask_kernel(SYS_getpid));
			unmap_recording(process);
		}
		system_call(SYS_madvise, (word)process->shared, mapped_bytes(process), MADV_DONTDUMP, 0, 0);
		close_files(&source);
	}
	unlock(&process->lock, &before);
}

static void end_visit(struct process *process, struct visit *visit)
{
	if (visit->in_recording) {
		/* tracex waits only so long for a thread, which may be stopped. */
		if (whereabouts(process->shared) == MOVED)
			note_trouble(process, TROUBLE_LEFT_BEHIND);
		ADD(*visit->in_recording, -1);
	}
	if (visit->in_process)
		ADD(*visit->in_process, -1);
}

/* Returns the process if it is being recorded, and then the caller must end the visit. */
static struct process *begin_visit(struct visit *visit)
{
	u32 spread = (u32)((word)visit >> 16) * 0x9e3779b1 >> 16;
	visit->waiting_since = 0;
	for (;;) {
		struct process *known = known_process(), *process = 0;
		if (known && PEEK(known->is_sealed))
			return 0;
		visit->in_recording = 0;
		visit->in_process = known ? &own_page(known)->gates[spread % GATES].threads : 0;
		if (known)
			ADD(*visit->in_process, 1);
		int is_locking = known && (LOAD(own_page(known)->locker) || LOAD(known->is_shrunk));
		if (!is_locking && !(process = current_process())) {
			end_visit(known, visit);
			return 0;
		}
		if (process && process == known) {
			if (whereabouts(process->shared) == SETTLED)
				return process;
			u32 *count = &extension_of(process->shared)->writers[spread % WRITER_COUNTS];
			ADD(*count, 1);
			if (whereabouts(process->shared) == MOVABLE)
				return visit->in_recording = count, process;
			ADD(*count, -1);
			visit->waiting_since = visit->waiting_since ? visit->waiting_since : exact_time(process->shared);
			follow_move(process);
		}
		end_visit(known, visit);
		if (is_locking)
			wait_for_mlockall(known);
	}
}
#else
static struct process *begin_visit(struct visit *visit)
{
	visit->waiting_since = 0;
	return current_process();
}

#define end_visit(process, visit) ((void)(visit))
#endif
