
/* Writing a record, to a lane or to the queue. */

enum outcome { WRITTEN, FULL, RETRY };

/* Who is writing. */
struct writer {
	struct process *process;
	struct thread *thread;
	struct rseq *rseq; /* 0 if the thread can't use a lane. */
	/* The value for the lane's owner; 0 if a child could be mistaken for this thread. */
	u64 token;
};

static u32 *spawn_count(struct process *process)
{
	return &process->hot->spawning[cached_tid(process) % 256];
}

/*
 * An address that no stack spans, by which the collector tells stacks apart. It is usually
 * the thread pointer, but an emulator may put the program's data right above the first
 * thread's stack.
 */
static word stack_barrier(int must_ask_ids, const struct record *record)
{
	if (must_ask_ids && record->tid == record->pid)
		return _trfirst_stack;
	return must_ask_ids && THREAD_POINTER_MAY_FAULT ? 0 : (word)thread_pointer();
}

static void identify(struct process *process, struct writer *writer, struct record *record)
{
	struct hot *hot = process->hot;
	int must_ask_ids = PEEK(process->must_ask_ids);
	u32 known_tid = must_ask_ids ? 0 : cached_tid(process);
	int may_be_child = must_ask_ids || PEEK(*spawn_count(process));
	/*
	 * The token is read before the count of resumes, so a resume in between leaves it
	 * out of date.
	 */
	writer->token = may_be_child || !HAS_LANES ? 0 : LOAD(WORD(hot->token)) + known_tid;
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
	int borrowed = must_ask_ids || record->pid != hot->pid;
	word rseq = borrowed || !HAS_LANES ? 0 : LOAD(WORD(hot->rseq));
	writer->rseq = rseq ? (struct rseq *)(thread_pointer() + rseq) : 0;
	writer->process = process;
	writer->thread = &process->shared->threads[(borrowed ? record->tid : known_tid) % THREAD_SLOTS];
}

/* Gives up the lane that the thread owns, so that its next event there begins with a record. */
static void release_lane(struct process *process, struct thread *thread)
{
	u32 cpu = HAS_LANES ? LOAD(thread->lane) - 1 : -1U;
	if (cpu >= process->cpus)
		return;
	struct lane *lane = lane_of(process, cpu);
	if (&process->shared->threads[LOAD(WORD(lane->owner)) % THREAD_SLOTS] == thread)
		STORE(WORD(lane->owner), 0);
	STORE(thread->lane, 0);
}

static void stamp(struct shared *shared, struct record *record)
{
	u64 time;
	if (!HAS_COUNTER || has_option(shared, OPTION_NO_COUNTER)) {
		time = read_monotonic();
		record->details |= DETAIL_NANOSECONDS;
	} else {
		time = HAS_LANES ? PEEK(WORD(shared->now)) : 0;
		time = time ? time : read_counter();
	}
	record->epoch = time >> 32;
	record->event.time = time;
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

#if HAS_LANES
/* Only programs in the collector's own byte order use lanes, so nothing is swapped here. */
static enum outcome write_to_lane(struct writer *writer, u32 cpu, struct record *record)
{
	struct shared *shared = writer->process->shared;
	struct thread *thread = writer->thread;
	struct lane *lane = lane_of(writer->process, cpu);
	u32 cursor = LOAD(lane->cursor), end = cursor + sizeof *record;
	/*
	 * The fast path fills a buffer without checking for room, so the whole buffer must
	 * be free.
	 */
	u32 used = ((end + BUFFER_BYTES - 1) & -BUFFER_BYTES) - LOAD(lane->drained);
	if (used > LANE_BYTES)
		return FULL;
	/*
	 * A read fault maps many of the buffer's pages at once, whereas a write fault maps
	 * only one.
	 */
	if (cursor % BUFFER_BYTES == 0)
		(void)LOAD(lane->events[(cursor + BUFFER_BYTES - 1) % LANE_BYTES / sizeof *lane->events].word);
	u32 order = record->order = ADD(shared->sequence, 1);
	STORE(thread->order, order);
	stamp(shared, record);
	if (!append_record(writer->rseq, cpu, lane, cursor, thread, order, record))
		return RETRY;
	if (writer->token) {
		STORE(thread->lane, cpu + 1);
		claim_lane(writer->rseq, cpu, lane, end, thread, order, writer->token);
	}
	if (used > 2 * BUFFER_BYTES)
		wake_collector(shared, used > LANE_BYTES / 2);
	return WRITTEN;
}
#endif

/* Copies every field but `state`, through which the caller hands the record over. */
static void copy_record(struct record *entry, const struct record *record)
{
	entry->epoch = swap_if_needed(record->epoch);
	entry->order = swap_if_needed(record->order);
	entry->kind = swap_if_needed(record->kind);
	entry->tid = swap_if_needed(record->tid);
	entry->pid = swap_if_needed(record->pid);
	entry->image = swap_if_needed(record->image);
	entry->lost = swap_if_needed(record->lost);
	entry->thread_pointer = swap64_if_needed(record->thread_pointer);
	entry->details = swap_if_needed(record->details);
	entry->event.place = swap64_if_needed(record->event.place);
	entry->event.time = swap_if_needed(record->event.time);
	entry->event.word = swap_if_needed(record->event.word);
}

static enum outcome write_to_queue(struct process *process, struct record *record)
{
	struct shared *shared = process->shared;
	u32 cpu = current_cpu(process->emulated);
	record->details = (record->details & ~DETAIL_CPU) | (cpu & DETAIL_CPU);
	/*
	 * Clearing the owner makes the lane's next writer begin with a record, which is
	 * ordered after this one. Without that, times on this CPU could go backwards.
	 */
	word *owner = &WORD(lane_of(process, cpu)->owner);
	if (cpu < process->cpus && PEEK(*owner))
		STORE(*owner, 0);
	stamp(shared, record);
	record->order = swap_if_needed(PEEK(shared->sequence));
	u32 tail = swap_if_needed(PEEK(shared->queue_tail));
	u32 ticket = swap_if_needed(PEEK(shared->queue_head));
	if (ticket - tail >= QUEUE_RECORDS)
		return FULL;
	struct record *entry = &shared->queue[ticket % QUEUE_RECORDS];
	u32 lap = ticket & -QUEUE_RECORDS;
	u32 free = swap_if_needed(lap | SLOT_FREE), writing = swap_if_needed(lap | SLOT_WRITING);
	if (!COMPARE_SWAP(shared->queue_head, swap_if_needed(ticket), swap_if_needed(ticket + 1), RELAXED) ||
	    !COMPARE_SWAP(entry->state, free, writing, ACQUIRE))
		return RETRY;
	copy_record(entry, record);
	if (!COMPARE_SWAP(entry->state, writing, swap_if_needed(lap | SLOT_DONE), RELEASE)) {
		STORE(entry->state, free);
		return RETRY;
	}
	if (ticket % 1024 == 1023)
		wake_collector(shared, ticket - tail > QUEUE_RECORDS / 2);
	return WRITTEN;
}

static enum outcome write_once(struct writer *writer, struct record *record, int may_use_lane)
{
#if HAS_LANES
	u32 cpu = writer->rseq && may_use_lane ? LOAD(writer->rseq->cpu_id) : -1U;
	if (cpu < writer->process->cpus)
		return write_to_lane(writer, cpu, record);
#endif
	(void)may_use_lane;
	return write_to_queue(writer->process, record);
}

/* Completes `record`, whose kind and event are set, and writes it or counts it as lost. */
static void write_record(struct process *process, struct record *record)
{
	/*
	 * Under a debugger that single-steps, a restartable sequence never ends, so use the
	 * queue then.
	 */
	enum { LANE_TRIES = 4 };
	struct shared *shared = process->shared;
	struct writer writer;
	identify(process, &writer, record);
	struct thread *thread = writer.thread;
	int is_event = record->kind == RECORD_EVENT, tries = is_event ? LANE_TRIES : 0;
	record->lost = 0;
	while (is_recording(shared)) {
		release_lane(process, thread);
		if (is_event && PEEK(thread->lost))
			record->lost += swap_if_needed(EXCHANGE(thread->lost, 0));
		enum outcome outcome = write_once(&writer, record, tries);
		if (outcome == WRITTEN)
			return;
		if (outcome == RETRY) {
			tries -= tries > 0;
			continue;
		}
		wake_collector(shared, 1);
		if (is_event && has_option(shared, OPTION_DROP)) {
			STORE(thread->tid, swap_if_needed(record->tid));
			add_shared(&thread->lost, record->lost + 1);
			return;
		}
		/*
		 * The wait is limited to 10 ms, in case room was made just now or the
		 * collector dies.
		 */
		STORE(shared->waiting, swap_if_needed(1));
		wait_on(&shared->waiting, swap_if_needed(1), 10000000);
	}
}
