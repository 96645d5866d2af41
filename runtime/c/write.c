
/* Writing a record, to a lane or to the queue. */

enum outcome { WRITTEN, FULL, RETRY };

/* Who is writing. */
struct writer {
	struct process *process;
	struct thread *thread;
	struct rseq *rseq; /* 0 if the thread can't use a lane. */
	u64 token; /* 0 if it must not own one, as a child could pass for it. */
};

static u32 *spawning(struct process *process)
{
	return &process->hot->spawning[cached_tid(process) % 256];
}

/* An emulator may put the program's data right above the first thread's stack. */
static word stack_barrier(int wary, const struct record *record)
{
	if (wary && record->tid == record->pid)
		return _trfirst_stack;
	return wary && THREAD_POINTER_MAY_FAULT ? 0 : (word)thread_pointer();
}

static void identify(struct process *process, struct writer *writer, struct record *record)
{
	struct hot *hot = process->hot;
	int wary = PEEK(process->wary);
	u32 slot = wary ? 0 : cached_tid(process);
	int doubtful = wary || PEEK(*spawning(process));
	/* Read first: a later resume must not go unnoticed. */
	writer->token = doubtful || !HAS_LANES ? 0 : LOAD(WORD(hot->token)) + slot;
	record->tid = doubtful || hot->stale_tid ? ask_kernel(SYS_gettid) : slot;
	/* Only a process's first thread has its id. */
	record->pid = doubtful && record->tid != hot->pid ? ask_kernel(SYS_getpid) : hot->pid;
	record->image = process->image;
	record->thread_pointer = stack_barrier(wary, record);
	record->details = PEEK(process->resumes) << DETAIL_RESUMES_SHIFT;
	/* A vfork child sees its parent's rseq area, which the kernel does not keep up for it. */
	int borrowed = wary || record->pid != hot->pid;
	word rseq = borrowed || !HAS_LANES ? 0 : LOAD(WORD(hot->rseq));
	writer->rseq = rseq ? (struct rseq *)(thread_pointer() + rseq) : 0;
	writer->process = process;
	writer->thread = &process->shared->threads[(borrowed ? record->tid : slot) % THREAD_SLOTS];
}

/* Ends the thread's hold on a lane, so that it writes a record when it is next there. */
static void disown(struct process *process, struct thread *thread)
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

/* A wake costs microseconds, so a collector that is about to look anyway gets none. */
RARE static void ring(struct shared *shared, int urgent)
{
	/* The collector sets the doorbell and then looks for records; this is the other way about. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	u32 state = ordered(LOAD(shared->doorbell));
	if ((state == ASLEEP || (state && urgent)) && EXCHANGE(shared->doorbell, 0))
		system_call(SYS_futex, (word)&shared->doorbell, FUTEX_WAKE, 1, 0, 0);
}

#if HAS_LANES
/* Lanes are for programs in the collector's own byte order. */
static enum outcome write_to_lane(struct writer *writer, u32 cpu, struct record *record)
{
	struct shared *shared = writer->process->shared;
	struct thread *thread = writer->thread;
	struct lane *lane = lane_of(writer->process, cpu);
	u32 cursor = LOAD(lane->cursor), end = cursor + sizeof *record;
	/* The fast path goes on to the end of the buffer without looking. */
	u32 used = ((end + BUFFER_BYTES - 1) & -BUFFER_BYTES) - LOAD(lane->drained);
	if (used > LANE_BYTES)
		return FULL;
	/* Where a write would fault in one page, a read maps all that the collector has made ready. */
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
		ring(shared, used > LANE_BYTES / 2);
	return WRITTEN;
}
#endif

/* All but the state. */
static void copy_record(struct record *slot, const struct record *record)
{
	slot->epoch = ordered(record->epoch);
	slot->order = ordered(record->order);
	slot->kind = ordered(record->kind);
	slot->tid = ordered(record->tid);
	slot->pid = ordered(record->pid);
	slot->image = ordered(record->image);
	slot->lost = ordered(record->lost);
	slot->thread_pointer = ordered64(record->thread_pointer);
	slot->details = ordered(record->details);
	slot->event.place = ordered64(record->event.place);
	slot->event.time = ordered(record->event.time);
	slot->event.word = ordered(record->event.word);
}

static enum outcome write_to_queue(struct process *process, struct record *record)
{
	struct shared *shared = process->shared;
	u32 cpu = current_cpu(process->emulated);
	record->details = (record->details & ~DETAIL_CPU) | (cpu & DETAIL_CPU);
	/* Whoever uses the lane next must take a later order, or the CPU's times would go back. */
	word *owner = &WORD(lane_of(process, cpu)->owner);
	if (cpu < process->cpus && PEEK(*owner))
		STORE(*owner, 0);
	stamp(shared, record);
	record->order = ordered(PEEK(shared->sequence));
	u32 tail = ordered(PEEK(shared->queue_tail)), ticket = ordered(PEEK(shared->queue_head));
	if (ticket - tail >= QUEUE_RECORDS)
		return FULL;
	struct record *slot = &shared->queue[ticket % QUEUE_RECORDS];
	u32 lap = ticket & -QUEUE_RECORDS;
	u32 free = ordered(lap | SLOT_FREE), writing = ordered(lap | SLOT_WRITING);
	if (!REPLACE(shared->queue_head, ordered(ticket), ordered(ticket + 1), RELAXED) ||
	    !REPLACE(slot->state, free, writing, ACQUIRE))
		return RETRY;
	copy_record(slot, record);
	if (!REPLACE(slot->state, writing, ordered(lap | SLOT_DONE), RELEASE)) {
		STORE(slot->state, free);
		return RETRY;
	}
	if (ticket % 1024 == 1023)
		ring(shared, ticket - tail > QUEUE_RECORDS / 2);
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
	/* A debugger that single-steps restarts a sequence every time. */
	enum { LANE_TRIES = 4 };
	struct shared *shared = process->shared;
	struct writer writer;
	identify(process, &writer, record);
	struct thread *thread = writer.thread;
	int is_event = record->kind == RECORD_EVENT, tries = is_event ? LANE_TRIES : 0;
	record->lost = 0;
	while (is_recording(shared)) {
		disown(process, thread);
		if (is_event && PEEK(thread->lost))
			record->lost += ordered(EXCHANGE(thread->lost, 0));
		enum outcome outcome = write_once(&writer, record, tries);
		if (outcome == WRITTEN)
			return;
		if (outcome == RETRY) {
			tries -= tries > 0;
			continue;
		}
		ring(shared, 1);
		if (is_event && has_option(shared, OPTION_DROP)) {
			STORE(thread->tid, ordered(record->tid));
			add_shared(&thread->lost, record->lost + 1);
			return;
		}
		/* The time limit covers room made just now, and a collector that dies. */
		STORE(shared->waiting, ordered(1));
		wait_on(&shared->waiting, ordered(1), 10000000);
	}
}
