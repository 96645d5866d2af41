
/* What patched code needs in place of trinsert's help: guards on system calls, and errands to the patcher. */

PER_MODULE struct agent _tragent;
PER_MODULE char **_trenvironment = (char **)_tragent.auxiliary;

/* The registers at a system call, or at a function's entry. */
struct call {
	word number, arguments[5];
};

enum {
	CALL_CLONE = 56,
	CALL_FORK = 57,
	CALL_VFORK = 58,
	CALL_EXECVE = 59,
	CALL_EXIT = 60,
	CALL_SIGALTSTACK = 131,
	CALL_MLOCKALL = 151,
	CALL_PRCTL = 157,
	CALL_ARCH_PRCTL = 158,
	CALL_EXIT_GROUP = 231,
	CALL_SECCOMP = 317,
	CALL_EXECVEAT = 322,
	CALL_CLONE3 = 435,
};

/* tracex reads this too, to know which sites must be written. */
PER_MODULE const u8 _trguarded[LAST_SYSCALL + 1] = {
	[CALL_CLONE] = 1, [CALL_FORK] = 1, [CALL_VFORK] = 1, [CALL_CLONE3] = 1, [CALL_EXECVE] = 1,
	[CALL_EXECVEAT] = 1, [CALL_MLOCKALL] = 1, [CALL_PRCTL] = 1, [CALL_ARCH_PRCTL] = 1, [CALL_SECCOMP] = 1,
	[CALL_EXIT] = 1, [CALL_EXIT_GROUP] = 1, [CALL_SIGALTSTACK] = 1,
};

/* The calls that have something to undo when they return, each known by where its registers were saved. */
enum { OPEN_GUARDS = 256, IS_MLOCKALL = 1 };
static word open_guards[OPEN_GUARDS];
PER_MODULE u32 _tropen_guards;

static int open_guard(word key)
{
	for (word *guard = open_guards; guard < open_guards + OPEN_GUARDS; guard++) {
		if (__atomic_compare_exchange_n(guard, &(word){0}, key, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
			ADD(_tropen_guards, 1);
			return 1;
		}
	}
	return 0;
}

static word *find_guard(word key)
{
	for (word *guard = open_guards; guard < open_guards + OPEN_GUARDS; guard++)
		if (PEEK(*guard) == key)
			return guard;
	return 0;
}

static void close_guard(word *guard)
{
	STORE(*guard, 0);
	ADD(_tropen_guards, -1);
}

/* Has the patcher deal with this thread, and waits until it has, or is ready to. */
static void run_errand(u32 errand)
{
	enum { PR_SET_PTRACER = 0x59616d61, STEP = 10000000 };
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (!process)
		return;
	struct desk *desk = desk_of(process);
	struct writer writer;
	struct record who;
	who.kind = RECORD_ERRAND;
	u64 began = exact_time(process->shared);
	announce_if_patched(process);
	if (desk && identify(process, &writer, &who)) {
		if (_tragent.ptracer && !(process->cautions & CAUTION_SANDBOXED))
			system_call(SYS_prctl, PR_SET_PTRACER, _tragent.ptracer, 0, 0, 0);
		u32 wait = begin_wait(process, who.tid, began), *waiter = &desk->errands[who.tid % ERRANDS];
		/* Another thread's errand is soon over, unless a program has scribbled here. */
		for (u32 tries = 0; !COMPARE_SWAP(*waiter, 0, who.tid, SEQ_CST) && tries < 1000; tries++)
			nap(STEP);
		STORE(*waiter, who.tid);
		send(process, RECORD_ERRAND, errand, 0);
		while (LOAD(*waiter) == who.tid && is_recording(process->shared))
			wait_on(waiter, who.tid, STEP);
		if (errand == ERRAND_LOADED)
			send(process, RECORD_WAIT, 0, began);
		end_wait(process, who.tid, wait);
	}
	end_visit(process, &visit);
}

static void guard_vfork(const struct call *call)
{
	struct process *process = joined_process();
	if (!process || process->must_ask_ids)
		return;
	if (open_guard((word)call))
		_trbefore_vfork();
	else
		add_caution(CAUTION_HIDDEN_CHILDREN);
}

static void guard_clone(const struct call *call, word flags, word parent_tid, word storage)
{
	enum { CLONE_PARENT_SETTID = 0x100000, A_THREAD = CLONE_THREAD | CLONE_SETTLS | CLONE_PARENT_SETTID };
	struct process *process = joined_process();
	if (process && (flags & A_THREAD) == A_THREAD && parent_tid == storage + process->tid_offset) {
		/* The C library's thread runs patched code before it has registered its rseq area. */
		if (process->rseq_offset)
			((struct rseq *)(storage + process->rseq_offset))->cpu_id = -1;
	} else if (flags & (CLONE_SETTLS | CLONE_THREAD) || (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) {
		add_caution(CAUTION_HIDDEN_CHILDREN);
	} else if (flags & CLONE_VM) {
		guard_vfork(call);
	}
}

static void guard_clone3(const struct call *call)
{
	enum { FLAGS, PARENT_TID = 3, STORAGE = 7, EFAULT = 14 };
	word *fields = (word *)call->arguments[0];
	/* Programs probe for the call with a bad address. */
	if (call->arguments[1] >= (STORAGE + 1) * sizeof(word) && wait_on((u32 *)fields, -1, 0) != -EFAULT)
		guard_clone(call, fields[FLAGS], fields[PARENT_TID], fields[STORAGE]);
}

PER_MODULE void _trguard_before(const struct call *call)
{
	const word *arguments = call->arguments;
	if (!PEEK(_trmodule.cookie))
		return;
	switch ((u32)call->number) {
	case CALL_VFORK:
		return guard_vfork(call);
	case CALL_CLONE:
		return guard_clone(call, arguments[0], arguments[2], arguments[4]);
	case CALL_CLONE3:
		return guard_clone3(call);
	case CALL_EXECVE:
	case CALL_EXECVEAT:
		return run_errand(ERRAND_EXEC);
	case CALL_EXIT:
	case CALL_EXIT_GROUP:
		/* Otherwise its open calls would last until the collector next looked for it. */
		return tell(RECORD_THREAD_END);
	case CALL_MLOCKALL:
		if (open_guard((word)call | IS_MLOCKALL))
			hide_from_mlockall();
		return;
	default:
		return _trbefore_numbered_call(call->number, arguments[0], arguments[1], arguments[2]);
	}
}

PER_MODULE void _trguard_after(const struct call *call)
{
	word *guard = find_guard((word)call);
	/* A child that has its parent's stack gets 0. */
	if (guard && call->number) {
		close_guard(guard);
		_trafter_spawn();
	} else if ((guard = find_guard((word)call | IS_MLOCKALL))) {
		close_guard(guard);
		struct process *process = known_process();
		if (process && LOAD(own_page(process)->locker) == ask_kernel(SYS_gettid))
			regrow_recording(process);
	}
}

/* Answers for `_dl_find_object` if the address is in a stub or an agent, so that unwinders get through those. */
static int find_stretch(word address, word *object)
{
	enum { FLAGS, MAP_START, MAP_END, LINK_MAP, EH_FRAME };
	for (struct stretch *it = _tragent.stretches; it < _tragent.stretches + STRETCHES && LOAD(it->end); it++) {
		if (it->start <= address && address < it->end) {
			object[FLAGS] = object[LINK_MAP] = 0;
			object[MAP_START] = it->start;
			object[MAP_END] = it->end;
			object[EH_FRAME] = it->frames;
			return 1;
		}
	}
	return 0;
}

/* The call's number is one more than a NOTICE_ constant. */
PER_MODULE void _trnoticed(struct call *call)
{
	if (call->number - 1 == NOTICE_LOADER)
		run_errand(ERRAND_LOADED);
	else if (find_stretch(call->arguments[0], (word *)call->arguments[1]))
		call->number = 0;
}

END_OF_RUNTIME
