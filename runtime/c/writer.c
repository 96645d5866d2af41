
/* What every way of writing a record needs: who is writing, the time, and the collector's ear. */

enum outcome { WRITTEN, FULL, RETRY };

/* Who is writing. */
struct writer {
	struct process *process;
	struct thread *thread;
	u32 own_tid; /* The id by which it would own a lane. */
	struct rseq *rseq; /* 0 if the thread can't use a lane. */
	/* The value for the lane's owner; 0 if a child could be mistaken for this thread. */
	u64 token;
};

static u32 *spawn_count(struct process *process)
{
	return &process->hot->spawning[cached_tid(process) % 256];
}

/* The thread pointer of the thread that has the first stack, once it has been seen there. */
PER_MODULE word _trfirst_thread;

/*
 * An address that no stack spans, by which the collector tells stacks apart. It is usually
 * the thread pointer, but an emulator may put the program's data right above the first
 * thread's stack. An odd one is the top of the first stack, and says that it is this thread's.
 */
static word stack_barrier(int must_ask_ids, const struct record *record)
{
	if (must_ask_ids && record->tid == record->pid)
		return _trfirst_stack & -2;
	word pointer = must_ask_ids && THREAD_POINTER_MAY_FAULT ? 0 : (word)thread_pointer();
	if (record->tid != record->pid || !pointer)
		return pointer;
	/* A child that another thread forked is first in its process too, but is on that thread's stack. */
	if (!_trfirst_thread && _trfirst_stack - (word)record < 64 << 20)
		_trfirst_thread = pointer;
	return pointer == _trfirst_thread ? _trfirst_stack | 1 : pointer;
}

/* Fills in the ids that the thread knows itself by. */
static void find_own_ids(struct process *process, struct writer *writer, struct record *record)
{
	struct hot *hot = process->hot;
	int must_ask_ids = PEEK(process->must_ask_ids);
	u32 known_tid = must_ask_ids ? 0 : cached_tid(process);
	/* Since glibc 2.43 a thread clears its own id a few calls before it ends. */
	int may_be_child = !known_tid || PEEK(*spawn_count(process));
	/*
	 * The token is read before the count of resumes, so a resume in between leaves it
	 * out of date.
	 */
	writer->token = may_be_child ? 0 : known_tid - LOAD(WORD(hot->token));
	record->tid = may_be_child || hot->stale_tid ? ask_kernel(SYS_gettid) : known_tid;
	/* A thread whose id is the process's id is its first thread, so getpid is not needed. */
	record->pid = may_be_child && record->tid != hot->pid ? ask_kernel(SYS_getpid) : hot->pid;
	record->image = process->image;
	record->thread_pointer = stack_barrier(must_ask_ids, record);
	record->details = PEEK(process->resumes) << DETAIL_RESUMES_SHIFT;
	/*
	 * A vfork child sees its parent's rseq area, which the kernel does not update for
	 * the child.
	 */
	int borrowed = !known_tid || record->pid != hot->pid;
	word rseq = borrowed || !process->pool.cookie ? 0 : LOAD(WORD(hot->rseq));
	writer->rseq = rseq ? (struct rseq *)(thread_pointer() + rseq) : 0;
	writer->process = process;
	writer->own_tid = borrowed ? record->tid : known_tid;
}

/* Gives up the lane that the thread owns, so that its next event there begins with a record. */
static void release_lane(struct writer *writer)
{
	struct process *process = writer->process;
	struct thread *thread = writer->thread;
	u32 cpu = LOAD(thread->lane) - 1;
	if (cpu >= process->cpus)
		return;
	struct lane *lane = lane_of(process, cpu);
	if ((LOAD(WORD(lane->owner)) - writer->own_tid) % THREAD_SLOTS == 0)
		STORE(WORD(lane->owner), 0);
	STORE(thread->lane, 0);
}

static void stamp(struct shared *shared, struct record *record)
{
	u64 time = uses_counter(shared) ? PEEK(WORD(shared->now)) : 0;
	time = time ? time : exact_time(shared);
	record->details |= uses_counter(shared) ? 0 : DETAIL_NANOSECONDS;
	record->epoch = time >> 32;
	record->event.time = time;
}

/* Gives the record the next number of the sequence, and links it to the thread's previous record. */
static void take_order(struct writer *writer, struct record *record)
{
	u32 order = add_shared(&writer->process->shared->sequence, 1);
	/* In one step, or the link could skip a record that a signal handler writes just now. */
	u32 latest = swap_if_needed(EXCHANGE(writer->thread->order, swap_if_needed(order)));
	/* After an attempt that failed, the latest number may be that attempt's own. */
	if (!(record->details & DETAIL_CHAINED) || latest != record->order)
		record->spare = latest;
	record->details |= DETAIL_CHAINED;
	record->order = order;
}

static void set_cpu(struct record *record, u32 cpu)
{
	record->details = (record->details & ~DETAIL_CPU) | (cpu & DETAIL_CPU);
}

/* Waking the collector costs microseconds, so one that will look soon is woken only if `urgent`. */
OUT_OF_LINE static void wake_collector(struct shared *shared, int urgent)
{
	/*
	 * The collector sets the doorbell and then looks for records. We write a record and
	 * then read the doorbell, so with this fence at least one side sees the other.
	 */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	u32 state = swap_if_needed(LOAD(shared->doorbell));
	if ((state == ASLEEP || (state && urgent)) && EXCHANGE(shared->doorbell, 0))
		system_call(SYS_futex, (word)&shared->doorbell, FUTEX_WAKE, 1, 0, 0);
}
