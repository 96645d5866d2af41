
/* What the assembly hooks and trtools.h call. */

static void send(struct process *process, u32 kind, u32 value)
{
	struct record record;
	record.kind = kind;
	record.event.word = value;
	record.event.place = 0;
	write_record(process, &record);
	ring(process->shared, 1);
}

__attribute__((flatten)) OWN void _trrecord(u32 what, word stack, word code)
{
	struct process *process = current_process();
	if (!process || PEEK(process->paused))
		return;
	struct record record;
	record.kind = RECORD_EVENT;
	record.event.word = what;
	record.event.place = (stack & ((1ULL << STACK_BITS) - 1)) | (u64)code << STACK_BITS;
	write_record(process, &record);
}

/*
 * A vfork child has its parent's memory and thread pointer, and nothing in them
 * tells the two apart. So the parent gives up the fast path until it is back.
 */
OWN void _trbefore_vfork(void)
{
	struct process *process = current_process();
	if (!process || process->wary)
		return;
	ADD(*spawning(process), 1);
	disown(process, &process->shared->threads[cached_tid(process) % THREAD_SLOTS]);
}

OWN void _trbefore_clone(void *function, void *stack, int flags)
{
	(void)function, (void)stack;
	int lasting = (flags & CLONE_VM) && (!(flags & CLONE_VFORK) || (flags & CLONE_THREAD));
	if (!lasting && !(flags & CLONE_SETTLS)) {
		_trbefore_vfork();
		return;
	}
	/* Kept even if nothing is recording: tracex may attach while the child lives. */
	_trmodule.cautions |= CAUTION_HIDDEN_CHILDREN;
	struct process *process = current_process();
	if (process) {
		STORE(process->wary, 1);
		publish(process);
	}
}

OWN void _trafter_spawn(void)
{
	struct process *process = _trprocess;
	if (process && !process->wary && LOAD(*spawning(process)) &&
	    ask_kernel(SYS_getpid) == process->hot->pid)
		ADD(*spawning(process), -1);
}

OWN void _trpause(void)
{
	struct process *recorded = current_process(), *process = _trprocess;
	if (!process) {
		STORE(_trpaused, 1);
	} else if (!EXCHANGE(process->paused, 1)) {
		publish(process);
		if (recorded)
			send(process, RECORD_PAUSE, 0);
	}
}

OWN void _trresume(void)
{
	struct process *process = _trprocess;
	STORE(_trpaused, 0);
	if (process && LOAD(process->paused)) {
		ADD(process->resumes, 1);
		STORE(process->paused, 0);
		publish(process);
	}
}

OWN void _trsnapshot(void)
{
	struct process *process = current_process();
	if (process)
		send(process, RECORD_SNAPSHOT, 0);
}
