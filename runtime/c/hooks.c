
/* What the assembly hooks and trtools.h call. */

static void send(struct process *process, u32 kind, u32 value, u64 waiting_since)
{
	struct record record;
	record.kind = kind;
	record.event.word = value;
	/* The runtime of release 0.1.0 leaves 0 here. */
	record.event.place = REVISION;
	write_record(process, &record, waiting_since);
	wake_collector(process->shared, 1);
}

__attribute__((flatten)) PER_MODULE void _trrecord(u32 what, word stack, word code)
{
	struct process *process = current_process();
	if (!process)
		return;
	obey_budget(process);
	if (PEEK(process->paused))
		return;
	struct record record;
	record.kind = RECORD_EVENT;
	record.event.word = what;
	record.event.place = (stack & ((1ULL << STACK_BITS) - 1)) | (u64)code << STACK_BITS;
	write_record(process, &record, 0);
}

/*
 * A vfork child shares its parent's memory and thread pointer, so nothing in memory tells
 * the two apart. The thread therefore leaves the fast path until vfork has returned in the
 * parent.
 */
PER_MODULE void _trbefore_vfork(void)
{
	struct process *process = current_process();
	if (!process || process->must_ask_ids)
		return;
	ADD(*spawn_count(process), 1);
	release_lane(process, &process->shared->threads[cached_tid(process) % THREAD_SLOTS]);
}

PER_MODULE void _trbefore_clone(void *function, void *stack, int flags)
{
	(void)function, (void)stack;
	int runs_alongside = (flags & CLONE_VM) && (!(flags & CLONE_VFORK) || (flags & CLONE_THREAD));
	if (!runs_alongside && !(flags & CLONE_SETTLS)) {
		_trbefore_vfork();
		return;
	}
	/*
	 * This is noted even if nothing is recording, since tracex may attach while the
	 * child lives.
	 */
	_trmodule.cautions |= CAUTION_HIDDEN_CHILDREN;
	struct process *process = current_process();
	if (process) {
		STORE(process->must_ask_ids, 1);
		update_hot_page(process);
	}
}

PER_MODULE void _trafter_spawn(void)
{
	struct process *process = _trprocess;
	if (process && !process->must_ask_ids && LOAD(*spawn_count(process)) &&
	    ask_kernel(SYS_getpid) == process->hot->pid)
		ADD(*spawn_count(process), -1);
}

PER_MODULE void _trpause(void)
{
	struct process *recorded = current_process(), *process = _trprocess;
	if (!process) {
		STORE(_trpaused, 1);
	} else if (!EXCHANGE(process->paused, 1)) {
		update_hot_page(process);
		if (recorded)
			send(process, RECORD_PAUSE, 0, 0);
	}
}

PER_MODULE void _trresume(void)
{
	struct process *process = _trprocess;
	STORE(_trpaused, 0);
	if (process && LOAD(process->paused)) {
		ADD(process->resumes, 1);
		STORE(process->paused, 0);
		update_hot_page(process);
	}
}

PER_MODULE void _trsnapshot(void)
{
	struct process *process = current_process();
	if (process)
		send(process, RECORD_SNAPSHOT, 0, 0);
}
