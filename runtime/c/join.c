
/* Joining and leaving a recording. */

enum attempt {
	JOINED,
	OVER, /* There is no point in trying another way. */
	OUT_OF_REACH,
	NO_ROOM,
};

static u32 whereabouts(struct shared *shared)
{
	u32 found = HAS_DOOR ? LOAD(extension_of(shared)->whereabouts) : SETTLED;
	/* A program may have scribbled on it. */
	return found > MOVED ? SETTLED : found;
}

static enum attempt check_header(struct shared *shared, const struct source *source)
{
	int swapped = IS_BIG_ENDIAN && shared->magic == swap_bytes(MAGIC) && shared->cookie == swap_bytes(source->cookie);
	if (!swapped && (shared->magic != MAGIC || shared->cookie != source->cookie))
		return OUT_OF_REACH;
	_trswapped = swapped;
	u32 layout = swap_if_needed(shared->layout);
	int is_left_behind = !HAS_DOOR && swap_if_needed(LOAD(extension_of(shared)->whereabouts)) >= MOVING;
	if ((layout != LAYOUT && layout != COMPACT) || is_left_behind) {
		STORE(shared->mismatched, swap_if_needed(ask_kernel(SYS_getpid)));
		return OVER;
	}
	return whereabouts(shared) == MOVED ? OUT_OF_REACH : is_recording(shared) ? JOINED : OVER;
}

/* Maps all of the recording whose header is at `*header`. The process is locked. */
static enum attempt map_recording(struct process *process, const struct source *source, struct shared **header)
{
	if (process->extended_cookie == source->cookie)
		return JOINED;
	clear_extension(process);
	process->known_troubles = process->troubles = 0;
	/* A module of release 0.1.0 may have mapped the first part already. */
	if (process->cookie != source->cookie && !map_first_part(process, source, header))
		return NO_ROOM;
	process->cookie = source->cookie;
	if (!map_extension(process, source)) {
		unmap_recording(process);
		return NO_ROOM;
	}
	process->door = source->door;
	process->network = source->network;
	process->native_pid = _trmodule.native_pid;
	if (IS_NATIVE_TO_TRACEX && process->has_extension && (!process->rseq_offset || process->must_ask_ids))
		note_trouble(process, process->rseq_offset && !process->emulated ? TROUBLE_HIDDEN_CHILDREN : TROUBLE_NO_RSEQ);
	STORE(*home_in(process->shared), (word)process);
	STORE(process->extended_cookie, source->cookie);
	return JOINED;
}

static enum attempt try_to_join(const struct source *source)
{
	long mapped = map_part(source, PART_FIRST, source->segment, sizeof(struct shared), 0);
	struct shared *header = as_address(mapped);
	if (mapped == -EAGAIN)
		_trmodule.cautions |= CAUTION_LOCKS_MEMORY;
	if (!header)
		return mapped == -ENOMEM || source->has_files ? NO_ROOM : OUT_OF_REACH;
	enum attempt attempt = check_header(header, source);
	struct process *process = attempt == JOINED ? find_process(header) : 0;
	if (process) {
		struct signals before;
		lock(&process->lock, &before);
		process->cautions |= _trmodule.cautions;
		attempt = process->is_shrunk ? OVER : map_recording(process, source, &header);
		unlock(&process->lock, &before);
		/* Without the anchor, nothing else would remember it. */
		_trprocess = attempt == JOINED ? process : _trprocess;
	} else if (attempt == JOINED) {
		attempt = NO_ROOM;
	}
	if (header)
		unmap_header(source, header);
	return attempt;
}

/* Tries the segments, which cost least, and then the door. A segment can't be attached unlocked. */
static int reach_recording(void)
{
	struct source source;
	source.segment = _trmodule.segment;
	source.cookie = _trmodule.cookie;
	source.door = _trmodule.door;
	source.network = _trmodule.network;
	source.has_files = 0;
	int prefers_door = _trmodule.cautions & (CAUTION_LOCKS_MEMORY | CAUTION_OUTSIDE);
	enum attempt attempt = prefers_door ? OUT_OF_REACH : try_to_join(&source);
	if (attempt == OUT_OF_REACH && (fetch_files(&source) || prefers_door))
		attempt = try_to_join(&source);
	close_files(&source);
	if (attempt == NO_ROOM)
		complain(&source, TROUBLE_NO_ROOM);
	return attempt == JOINED;
}

static void switch_off(void)
{
	for (u32 i = 0; i < _trmodule.mask_bytes / 4; i++)
		STORE(_trmask[i], 0);
	STORE(WORD(_trmodule.hot), 0);
	_trmodule.cookie = 0;
}

/* Takes on what a module has learnt of its process. */
static void take_cautions(struct process *process, u32 cautions)
{
	__atomic_fetch_or(&process->cautions, cautions, __ATOMIC_RELAXED);
	if (cautions & CAUTION_HIDDEN_CHILDREN && !EXCHANGE(process->must_ask_ids, 1) && IS_NATIVE_TO_TRACEX && process->has_extension)
		note_trouble(process, TROUBLE_HIDDEN_CHILDREN);
	update_hot_page(process);
}

static int has_joined(struct process *process)
{
	return process && _trmodule.cookie && LOAD(process->extended_cookie) == _trmodule.cookie;
}

/* Points the module's hooks at a process that has the recording mapped. */
static void adopt(struct process *process)
{
	_trprocess = process;
	_trlisted = 0;
	_trrseq = process->rseq_offset;
	STORE(_trhot, process->hot);
	STORE(WORD(_trmodule.hot), (word)process->hot);
}

/* Joins the recording that the module names. If that fails, the program runs on untraced. */
OUT_OF_LINE static struct process *join(void)
{
	/*
	 * An agent has no constructor, so it joins at any point of the program. If it has nothing
	 * to add to its process, that takes no lock, and so no system call.
	 */
	if (IS_AGENT) {
		learn_of_process();
		struct process *known = known_process();
		if (has_joined(known) && !(_trmodule.cautions & ~PEEK(known->cautions))) {
			adopt(known);
			return known;
		}
	}
	struct signals before;
	lock(&_trlock, &before);
	if (!_trmodule.hot) {
		struct process *process = known_process();
		/* The process may have lost the right to map what it already has. */
		if (has_joined(process))
			_trswapped = process->is_swapped;
		else
			process = _trmodule.cookie && reach_recording() ? _trprocess : 0;
		if (process) {
			process->is_swapped = _trswapped;
			process->paused |= EXCHANGE(_trpaused, 0);
			take_cautions(process, _trmodule.cautions);
			adopt(process);
		} else {
			switch_off();
		}
	}
	struct process *joined = _trmodule.hot ? _trprocess : 0;
	unlock(&_trlock, &before);
	return joined;
}

/* Whether --no-children leaves this process out. */
static int is_left_out(struct process *process, u32 pid)
{
	return process->only_pid && pid != process->only_pid;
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
		unmap_recording(process);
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
	if (LOAD(own_page(process)->cookie) != process->cookie || !LOAD(process->hot->pid))
		update_hot_page(process);
	if (is_left_out(process, process->hot->pid)) {
		leave(process);
		return 0;
	}
	return process;
}
