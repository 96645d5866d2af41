
/* What the assembly hooks and trtools.h call. */

static void record_event(struct process *process, struct record *record, u64 waiting_since)
{
	struct writer writer;
	announce_if_patched(process);
	obey_budget(process);
	if (PEEK(process->paused) || !identify(process, &writer, record))
		return;
	if (mark_as_named(process, writer.own_tid))
		send_present_name(process);
	if (PEEK(process->troubles))
		tell_troubles(process);
	write_record(&writer, record, waiting_since);
}

__attribute__((flatten)) PER_MODULE void _trrecord(u32 what, word stack, word code)
{
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (!process)
		return;
	struct record record;
	record.kind = RECORD_EVENT;
	record.event.word = what;
	record.event.place = (stack & ((1ULL << STACK_BITS) - 1)) | (u64)code << STACK_BITS;
	record_event(process, &record, visit.waiting_since);
	end_visit(process, &visit);
}

/* Sends a message, if the process is being recorded. */
static void tell(u32 kind)
{
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (process) {
		send(process, kind, 0, 0);
		end_visit(process, &visit);
	}
}

/* The process, once it has joined any recording that it is to join. Its shared memory may not be used. */
static struct process *joined_process(void)
{
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (process)
		end_visit(process, &visit);
	return process;
}

PER_MODULE void _trpause(void)
{
	joined_process();
	struct process *process = _trprocess;
	if (!process) {
		STORE(_trpaused, 1);
	} else if (!EXCHANGE(process->paused, 1)) {
		update_hot_page(process);
		tell(RECORD_PAUSE);
	}
}

/* This is noted even if nothing is recording, since tracex may attach later. */
static void add_caution(u32 caution)
{
	if (__atomic_fetch_or(&_trmodule.cautions, caution, __ATOMIC_RELAXED) & caution)
		return;
	struct process *process = joined_process();
	if (process)
		take_cautions(process, caution);
}

/*
 * A vfork child shares its parent's memory and thread pointer, so nothing in memory tells
 * the two apart. The thread therefore leaves the fast path until vfork has returned in the
 * parent.
 */
PER_MODULE void _trbefore_vfork(void)
{
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (!process)
		return;
	struct writer writer;
	struct record record;
	record.kind = RECORD_EVENT;
	if (!process->must_ask_ids) {
		int is_recorded = identify(process, &writer, &record);
		ADD(*spawn_count(process), 1);
		if (is_recorded)
			release_lane(&writer);
	}
	end_visit(process, &visit);
}

PER_MODULE void _trbefore_clone(void *function, void *stack, int flags)
{
	(void)function, (void)stack;
	int runs_alongside = (flags & CLONE_VM) && (!(flags & CLONE_VFORK) || (flags & CLONE_THREAD));
	if (runs_alongside || flags & CLONE_SETTLS)
		add_caution(CAUTION_HIDDEN_CHILDREN);
	else
		_trbefore_vfork();
}

PER_MODULE void _trafter_spawn(void)
{
	struct process *process = _trprocess;
	if (process && !process->must_ask_ids && LOAD(*spawn_count(process)) &&
	    ask_kernel(SYS_getpid) == process->hot->pid)
		ADD(*spawn_count(process), -1);
}

#if HAS_DOOR
PER_MODULE void _trbefore_sandbox(void)
{
	add_caution(CAUTION_SANDBOXED);
}

/* Stops recording the process, in a way that needs no system call afterwards. */
static void seal(void)
{
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (!process)
		return;
	note_trouble(process, TROUBLE_STRICT);
	tell_troubles(process);
	end_visit(process, &visit);
	_trpause();
	STORE(process->is_sealed, 1);
}

PER_MODULE void _trbefore_prctl(int option, word argument)
{
	enum { SECCOMP_MODE_STRICT = 1 };
	if (option == PR_SET_NAME)
		notice_name(0, (const char *)argument);
	else if (option == PR_SET_SECCOMP && (int)argument == SECCOMP_MODE_STRICT)
		seal();
	else if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS)
		_trbefore_sandbox();
}

/*
 * Unmaps the recording for a call of mlockall, and returns whether it could. Otherwise the recording
 * would count against `ulimit -l`, and all of it would be filled and locked.
 */
static int hide_from_mlockall(void)
{
	add_caution(CAUTION_LOCKS_MEMORY);
	joined_process();
	struct process *process = known_process();
	if (!process || !process->shared)
		return 0;
	process->cautions |= CAUTION_LOCKS_MEMORY;
	/* The runtime of release 0.1.0 passes no gate. */
	if (!process->emulated && !(process->cautions & CAUTION_SANDBOXED) &&
	    !extension_of(process->shared)->has_old_runtime && shrink_recording(process))
		return 1;
	struct visit visit;
	if ((process = begin_visit(&visit))) {
		note_trouble(process, TROUBLE_LOCKED);
		tell_troubles(process);
		end_visit(process, &visit);
	}
	return 0;
}

/* `mlockall` is the C library's. */
PER_MODULE int _trmlockall(int flags, int (*mlockall)(int))
{
	add_caution(CAUTION_LOCKS_MEMORY);
	if (!known_process())
		return mlockall(flags);
	struct signals before;
	block_signals(&before);
	int is_hidden = hide_from_mlockall(), result = mlockall(flags);
	if (is_hidden)
		regrow_recording(known_process());
	restore_signals(&before);
	return result;
}
#endif

PER_MODULE void _trresume(void)
{
	struct process *process = _trprocess;
	STORE(_trpaused, 0);
	if (process && LOAD(process->paused) && !process->is_sealed) {
		ADD(process->resumes, 1);
		STORE(process->paused, 0);
		update_hot_page(process);
	}
}

PER_MODULE void _trsnapshot(void)
{
	tell(RECORD_SNAPSHOT);
}
