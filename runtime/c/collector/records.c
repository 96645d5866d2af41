
/* Turns records into the file's entries. A program may have overwritten any of them, so none is trusted. */

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1, THREAD_CHAINS = 1024 };

static struct shared *shared;
static u32 has_old_runtime;
static int is_damaged;
/* Whether some process's ids are those of another PID namespace, so that we can't look for it. */
static int has_foreign_ids;

static struct known_thread {
	struct known_thread *next;
	u32 tid, pid, image;
	u32 generation; /* One more than that of the ring when the thread was last introduced. */
	u64 thread_pointer;
	char name[16];
	u64 ended; /* When it was seen to be gone; 0 while it lives. */
} *threads[THREAD_CHAINS];

/* The values last written to the file, which stores only changes. */
static struct {
	struct known_thread *writer;
	u32 details;
} last;

static struct extension *extension(void)
{
	return (struct extension *)((char *)shared + EXTENSION_AT);
}

static void wake(u32 *futex)
{
	syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX, 0, 0, 0);
}

static void answer_hello(const struct record *record)
{
	struct shmid_ds status;
	/* The runtime of release 0.1.0 leaves 0 here. */
	if (!record->event.place)
		STORE(extension()->has_old_runtime, has_old_runtime = 1);
	int segment = record->event.word, is_traced = 0;
	struct hello *hello = shmat(segment, 0, 0);
	if (hello != (void *)-1) {
		if (shmctl(segment, IPC_STAT, &status) == 0 && status.shm_segsz >= sizeof *hello &&
		    hello->cookie == start.cookie) {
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

static void find_name(struct known_thread *thread)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%u/task/%u/comm", thread->pid, thread->tid);
	/* The first thread has its program's name, and may already be another program. */
	FILE *file = thread->pid == thread->tid || has_foreign_ids ? 0 : fopen(path, "r");
	if (!file || !fgets(thread->name, sizeof thread->name, file))
		*thread->name = 0;
	if (file)
		fclose(file);
}

static void introduce(struct known_thread *thread)
{
	if (thread->generation == ring.generation + 1)
		return;
	thread->generation = ring.generation + 1;
	put(RAW_THREAD);
	put(thread->tid), put(thread->pid), put(thread->image), put(thread->thread_pointer);
	put_bytes(thread->name, strcspn(thread->name, "\n"));
	last.writer = 0;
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
		*thread = (struct known_thread){thread->next, record->tid, record->pid, record->image,
						.thread_pointer = record->thread_pointer};
		find_name(thread);
	}
	introduce(thread);
	if (thread != last.writer || record->details != last.details) {
		last.writer = thread, last.details = record->details;
		put(RAW_WRITER);
		put(record->tid), put(record->details & DETAIL_CPU), put(record->details >> DETAIL_RESUMES_SHIFT);
	}
}

static u64 time_of(const struct record *record)
{
	return (u64)record->epoch << 32 | record->event.time;
}

/* `record` is a private copy. */
static void take(const struct record *record)
{
	end_block_if_full();
	if (record->kind == RECORD_HELLO)
		answer_hello(record);
	if (record->kind == RECORD_SNAPSHOT && ring.size)
		write_snapshot();
	if (record->kind != RECORD_EVENT && record->kind != RECORD_PAUSE)
		return;
	put_writer(record);
	if (record->kind == RECORD_PAUSE) {
		put(RAW_PAUSE);
		return;
	}
	if (record->lost) {
		put(RAW_LOST);
		put(record->lost);
		raw.lost += record->lost;
	}
	u32 kind = record->event.word % (1 << KIND_BITS);
	/*
	 * Skip the event of a function that is not enabled, and ran its hook only because
	 * another ordfile gave the same bit to one that is. If it reports a loss, keep it:
	 * the loss needs its time.
	 */
	if (record->event.word == kind && !record->lost)
		return;
	put((u64)RAW_EVENT + record->event.word);
	put_time_and_stack(time_of(record), record->event.place & ((1ULL << STACK_BITS) - 1));
	put(kind == ENTER || kind == JUMP ? record->event.place >> STACK_BITS : 0);
	raw.block_events += record->event.word != kind;
}

/* Reports the events that a thread dropped after its last record. */
static void put_drops(struct thread *thread, u64 time)
{
	u32 lost = LOAD(thread->lost) ? __atomic_exchange_n(&thread->lost, 0, __ATOMIC_SEQ_CST) : 0;
	if (lost) {
		put(RAW_DROPS);
		put(thread->tid), put(lost), put(time);
		raw.lost += lost;
	}
}
