
/* What the assembly hooks and trtools.h call. */

static void put_event(struct record *record, u32 what, word stack, word code)
{
	record->kind = RECORD_EVENT;
	record->event.word = what;
	record->event.place = (stack & ((1ULL << STACK_BITS) - 1)) | (u64)code << STACK_BITS;
}

#if HAS_DOOR
/* The kernel's stack_t. */
struct signal_stack {
	word start;
	int flags;
	word bytes;
};

/* Whether it may be a local array of a running function. Addresses alone would take a handler there for a longjmp. */
static int is_local(const struct signal_stack *stack)
{
	enum { SS_DISABLE = 2, LARGEST_STACK = 64 << 20 };
	word here = (word)__builtin_frame_address(0);
	return !(stack->flags & SS_DISABLE) && stack->bytes < LARGEST_STACK && stack->start + stack->bytes - here < LARGEST_STACK;
}

static void send_signal_stack(struct process *process, word start, word bytes)
{
	struct writer writer;
	struct record record;
	put_event(&record, SIGNAL_STACK, start, bytes / SIGNAL_STACK_UNIT);
	if (process->has_extension && !PEEK(process->paused) && identify(process, &writer, &record))
		write_record(&writer, &record, 0);
}

/* At a thread's first event: it may have inherited one, or have set it before the recording began. */
OUT_OF_LINE static void send_present_signal_stack(struct process *process)
{
	struct signal_stack stack;
	int has_marks = PEEK(_trmask[0]) & 1;
	if (has_marks && !(process->cautions & CAUTION_SANDBOXED) &&
	    system_call(SYS_sigaltstack, 0, (word)&stack, 0, 0, 0) == 0 && is_local(&stack))
		send_signal_stack(process, stack.start, stack.bytes);
}
#else
#define send_present_signal_stack(process) ((void)(process))
#endif

/*
 * The C library's new thread runs patched code before it has registered its rseq area, which may still
 * name an earlier thread's CPU. The agent hears of most threads beforehand, but not of those begun during an attach.
 */
static void keep_off_lanes_if_unregistered(struct writer *writer, int is_first)
{
	enum { UNREGISTERED = 1 << 30 };
	if (!writer->rseq)
		return;
	/* glibc 2.43 zeroes the area with memset before it registers it, so a mark in the area alone would not last. */
	int was_unregistered = PEEK(writer->thread->lane) == UNREGISTERED;
	if ((int)PEEK(writer->rseq->cpu_id) < 0 ||
	    ((is_first || was_unregistered) && system_call(SYS_rseq, -4096UL, 32, 0, RSEQ_SIGNATURE, 0) != -EINVAL)) {
		release_lane(writer);
		STORE(writer->thread->lane, UNREGISTERED);
		writer->rseq->cpu_id = -1;
		writer->rseq = 0;
	} else if (was_unregistered) {
		STORE(writer->thread->lane, 0);
	}
}

/* Fills in who is writing, and does what is due before an event. Returns 0 if it is not to be recorded. */
static int prepare_event(struct process *process, struct writer *writer, struct record *record, int *is_first)
{
	announce_if_patched(process);
	obey_budget(process);
	if (PEEK(process->paused) || !identify(process, writer, record))
		return 0;
	*is_first = mark_as_named(process, writer->own_tid);
	if (IS_AGENT)
		keep_off_lanes_if_unregistered(writer, *is_first);
	if (*is_first) {
		tell_addresses(process, record->pid);
		send_present_name(process);
	}
	if (PEEK(process->troubles))
		tell_troubles(process);
	return 1;
}

OUT_OF_LINE PER_MODULE void _trrecord_values(u32 what, word stack, word code, const saved_register *registers);

/* The hooks for x86_64 pass no `registers`, and go to _trrecord_values by themselves. */
__attribute__((flatten)) PER_MODULE void _trrecord(u32 what, word stack, word code, const saved_register *registers)
{
	if (!HOOKS_FIND_VALUES && what & WATCHED && what & VALUED)
		return _trrecord_values(what, stack, code, registers);
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (!process)
		return;
	struct writer writer;
	struct record record;
	int is_first;
	put_event(&record, what, stack, code);
	if (prepare_event(process, &writer, &record, &is_first)) {
		write_record(&writer, &record, visit.waiting_since);
		if (is_first)
			send_present_signal_stack(process);
	}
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

PER_MODULE void _trbefore_sigaltstack(const struct signal_stack *stack)
{
	struct visit visit;
	struct process *process = stack ? begin_visit(&visit) : 0;
	if (!process)
		return;
	if (is_readable(stack, sizeof *stack)) {
		int is_wanted = is_local(stack);
		send_signal_stack(process, is_wanted ? stack->start : (word)&visit, is_wanted ? stack->bytes : 0);
	}
	end_visit(process, &visit);
}

/* A daemon may have had no event since its fork. As another user, its next program is let in only if tracex knows it. */
PER_MODULE void _trbefore_setuid(void)
{
	tell(RECORD_NEW_USER);
}

/* Runs before the C library's `syscall`. hooks.s has these numbers too. */
PER_MODULE void _trbefore_numbered_call(int number, word first, word second, word third)
{
	enum { SETUID = 105, SETREUID = 113, SETRESUID = 117, SECCOMP = 317 };
	enum { ARCH_SET_FS = 0x1002, SET_MODE_STRICT = 0, SET_MODE_FILTER = 1 };
	if (number == SYS_prctl)
		_trbefore_prctl(first, second);
	/* A library probes for the call with flags that strict mode refuses. */
	else if (number == SECCOMP && (u32)first == SET_MODE_STRICT && !(u32)second && !third)
		seal();
	else if (number == SECCOMP && (u32)first == SET_MODE_FILTER)
		_trbefore_sandbox();
	else if (number == SYS_arch_prctl && (u32)first == ARCH_SET_FS)
		add_caution(CAUTION_HIDDEN_CHILDREN);
	else if (number == SYS_sigaltstack)
		_trbefore_sigaltstack((const struct signal_stack *)first);
	else if (number == SETUID || number == SETREUID || number == SETRESUID)
		_trbefore_setuid();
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

/* A call that locks all memory. */
struct locking {
	int is_watched, is_hidden;
	struct signals before;
};

static void begin_locking(struct locking *locking)
{
	add_caution(CAUTION_LOCKS_MEMORY);
	locking->is_hidden = 0;
	if ((locking->is_watched = known_process() != 0)) {
		block_signals(&locking->before);
		locking->is_hidden = hide_from_mlockall();
	}
}

static long end_locking(const struct locking *locking, long result)
{
	if (locking->is_hidden)
		regrow_recording(known_process());
	if (locking->is_watched)
		restore_signals(&locking->before);
	return result;
}

/* `mlockall` is the C library's. */
PER_MODULE int _trmlockall(int flags, int (*mlockall)(int))
{
	struct locking locking;
	begin_locking(&locking);
	return end_locking(&locking, mlockall(flags));
}

/* All the arguments are passed on, since a program may have a `syscall` of its own. */
PER_MODULE long _trlock_by_number(long number, long a, long b, long c, long d, long e, long f, long (*syscall)(long, ...))
{
	struct locking locking;
	begin_locking(&locking);
	return end_locking(&locking, syscall(number, a, b, c, d, e, f));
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
