
/*
 * Copies the queue to the file. This recording has no lanes, so every event comes through
 * the queue, in one order. The program may have overwritten any of that memory, so none of
 * it is trusted.
 */

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1, THREAD_CHAINS = 1024 };

static struct shared *shared;
static u32 cookie, ticket;
static int is_damaged;
/* Whether some process's ids are those of another PID namespace, so that we can't look for it. */
static int has_foreign_ids;

static struct known_thread {
	struct known_thread *next;
	u32 tid, pid, image;
	u64 ended; /* When it was seen to be gone; 0 while it lives. */
} *threads[THREAD_CHAINS];

/* The values last written to the file, which stores only changes. */
static struct {
	struct known_thread *writer;
	u32 details;
	u64 time, stack;
} last;

static void wake(u32 *futex)
{
	syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX, 0, 0, 0);
}

static void answer_hello(const struct record *record)
{
	struct shmid_ds status;
	int segment = record->event.word, is_traced = 0;
	struct hello *hello = shmat(segment, 0, 0);
	if (hello != (void *)-1) {
		if (shmctl(segment, IPC_STAT, &status) == 0 && status.shm_segsz >= sizeof *hello &&
		    hello->cookie == cookie) {
			has_foreign_ids |= (u32)status.shm_cpid != record->pid;
			is_traced = answer(hello, status.shm_segsz, record);
			STORE(hello->answer, is_traced ? ANSWER_TRACE : ANSWER_IGNORE);
			wake(&hello->answer);
		}
		shmdt(hello);
	}
	if (!is_traced && (int)record->pid > 0 && kill(record->pid, 0) == 0)
		note("warning: a module of process %u is not traced: it could not share its names, or they "
		     "are damaged; check `ipcs -l`, or rebuild it", record->pid);
}

static void put_thread_name(u32 pid, u32 tid)
{
	char text[64];
	snprintf(text, sizeof text, "/proc/%u/task/%u/comm", pid, tid);
	/* The first thread has its program's name, and may already be another program. */
	FILE *file = pid == tid || has_foreign_ids ? 0 : fopen(text, "r");
	put_bytes(text, file && fgets(text, sizeof text, file) ? strcspn(text, "\n") : 0);
	if (file)
		fclose(file);
}

static void put_writer(const struct record *record)
{
	struct known_thread **chain = &threads[record->tid % THREAD_CHAINS], *thread = *chain;
	while (thread && thread->tid != record->tid)
		thread = thread->next;
	if (!thread || thread->pid != record->pid || thread->image != record->image) {
		if (!thread) {
			thread = resize(0, sizeof *thread);
			thread->next = *chain, *chain = thread;
		}
		*thread = (struct known_thread){thread->next, record->tid, record->pid, record->image, 0};
		begin_entry(RAW_THREAD);
		put(record->tid), put(record->pid), put(record->image), put(record->thread_pointer);
		put_thread_name(record->pid, record->tid);
		last.writer = 0;
	}
	if (thread != last.writer || record->details != last.details) {
		last.writer = thread, last.details = record->details;
		begin_entry(RAW_WRITER);
		put(record->tid), put(record->details & DETAIL_CPU), put(record->details >> DETAIL_RESUMES_SHIFT);
	}
}

static void take(struct record record)
{
	if (record.kind == RECORD_HELLO)
		answer_hello(&record);
	if (record.kind != RECORD_EVENT && record.kind != RECORD_PAUSE)
		return;
	put_writer(&record);
	if (record.kind == RECORD_PAUSE) {
		begin_entry(RAW_PAUSE);
		return;
	}
	if (record.lost) {
		begin_entry(RAW_LOST);
		put(record.lost);
		raw.lost += record.lost;
	}
	u32 kind = record.event.word % (1 << KIND_BITS);
	/*
	 * Skip the event of a function that is not enabled, and ran its hook only because
	 * another ordfile gave the same bit to one that is. If it reports a loss, keep it:
	 * the loss needs its time.
	 */
	if (record.event.word == kind && !record.lost)
		return;
	begin_entry((u64)RAW_EVENT + record.event.word);
	put_change(&last.time, (u64)record.epoch << 32 | record.event.time);
	put_change(&last.stack, record.event.place & ((1ULL << STACK_BITS) - 1));
	put(kind == ENTER || kind == JUMP ? record.event.place >> STACK_BITS : 0);
	raw.block_events += record.event.word != kind;
}

static void announce_room(void)
{
	STORE(shared->queue_tail, ticket);
	if (LOAD(shared->waiting)) {
		STORE(shared->waiting, 0);
		wake(&shared->waiting);
	}
}

/* Takes all that was written before this call, and returns how many records that was. */
static u32 drain(void)
{
	enum { PHASE = QUEUE_RECORDS - 1 };
	u32 first = ticket, head = LOAD(shared->queue_head);
	if (head - ticket > QUEUE_RECORDS) {
		is_damaged = 1;
		STORE(shared->queue_head, head = ticket);
	}
	while (ticket != head) {
		struct record *record = &shared->queue[ticket & PHASE];
		u32 lap = ticket & ~PHASE, state = LOAD(record->state), next = (lap + QUEUE_RECORDS) | SLOT_FREE;
		if (state == (lap | SLOT_DONE)) {
			take(*record);
			__atomic_store_n(&record->state, next, __ATOMIC_RELEASE);
		} else if (ticket + 1 == head) {
			break;
		} else {
			/*
			 * The record is unfinished and others follow. Its writer may be
			 * dead or stopped, so skip it; a writer that is alive will notice
			 * and write it again.
			 */
			if ((state & PHASE) == SLOT_WRITING || (state & PHASE) == SLOT_PASSED)
				next = (state & ~PHASE) | SLOT_PASSED;
			if (!__sync_bool_compare_and_swap(&record->state, state, next))
				continue;
		}
		if (++ticket % (QUEUE_RECORDS / 4) == 0)
			announce_room();
	}
	announce_room();
	return ticket - first;
}

/* Reports the events that a thread dropped after its last record. */
static void put_drops(struct thread *thread, u64 time)
{
	u32 lost = LOAD(thread->lost) ? __atomic_exchange_n(&thread->lost, 0, __ATOMIC_SEQ_CST) : 0;
	if (lost) {
		begin_entry(RAW_DROPS);
		put(thread->tid), put(lost), put(time);
		raw.lost += lost;
	}
}

/* Writes an end for each thread that has exited. `all` says that every thread has. */
static void end_threads(int all)
{
	for (int i = 0; i < THREAD_CHAINS; i++)
		for (struct known_thread *thread = threads[i]; thread; thread = thread->next)
			if (all || (!has_foreign_ids && syscall(SYS_tgkill, thread->pid, thread->tid, 0) && errno != EPERM))
				thread->ended = clock_now(CLOCK_MONOTONIC);
	/* Only a pass that begins after a thread has ended is sure to take all its events. */
	drain();
	for (int i = 0; i < THREAD_CHAINS; i++)
		for (struct known_thread **link = &threads[i], *thread; (thread = *link);) {
			if (!thread->ended) {
				link = &thread->next;
				continue;
			}
			put_drops(&shared->threads[thread->tid % THREAD_SLOTS], thread->ended);
			begin_entry(RAW_ENDED);
			put(thread->tid), put(thread->ended);
			*link = thread->next, last.writer = 0;
			free(thread);
		}
}
