
/* Writing to a CPU's buffers. Only programs in the collector's own byte order do, so nothing is swapped. */

/* Finds where the lane of the thread's CPU ends. Returns 0 if it has none, or its cursor makes no sense. */
static int begin_append(struct writer *writer, struct append *append, struct record *record)
{
	struct process *process = writer->process;
	append->rseq = writer->rseq;
	append->thread = writer->thread;
	append->cpu = LOAD(writer->rseq->cpu_id);
	if (append->cpu >= process->cpus)
		return 0;
	append->lane = (struct poollane *)lane_of(process, append->cpu);
	append->cursor = LOAD(WORD(append->lane->cursor));
	word latest = append->cursor - sizeof(struct event), lane_bytes = process->lane_bytes;
	if (latest - append->cpu * lane_bytes >= lane_bytes || latest % sizeof(struct event))
		return 0;
	append->buffer = (struct buffer *)(process->pool.start + latest - latest % BUFFER_BYTES);
	append->number = LOAD(WORD(append->buffer->number));
	set_cpu(record, append->cpu);
	return 1;
}

#if HAS_COUNTER
/* Does what the hooks' fast path does, for an event whose stamp the caller needs to know. */
static int continue_run(struct writer *writer, struct record *record)
{
	struct append append;
	if (!writer->token || !uses_counter(writer->process->shared) || !begin_append(writer, &append, record))
		return 0;
	stamp(writer->process->shared, record);
	append.order = record->order = LOAD(writer->thread->order);
	return append.cursor % BUFFER_BYTES && record->epoch == PEEK(append.lane->epoch) &&
	       append_event(&append, writer->process->pool.start, writer->token, &record->event);
}
#endif

/*
 * Stamps a record, and chooses the lane's epoch. Returns whether hooks may write events after it.
 * After an anchor they may not, if its time and its count can't be read close together.
 */
static int stamp_turn(struct shared *shared, struct append *append, struct record *record)
{
	enum { TRIES = 3 };
	if (!has_option(shared, OPTION_ANCHORED)) {
		stamp(shared, record);
		append->epoch = record->epoch;
		return 1;
	}
	u32 slack = PEEK(extension_of(shared)->anchor_slack), spread, tries = 0;
	do {
		u64 count = read_counter();
		stamp(shared, record);
		spread = read_counter() - count;
		count += spread / 2;
		record->state = count;
		append->epoch = count >> EPOCH_SHIFT;
	} while (slack && spread >= slack && ++tries < TRIES);
	return spread < slack && PEEK(append->rseq->cpu_id) == append->cpu;
}

/* Makes the thread the owner of the lane that it has just written a record to. */
static void take_lane(struct writer *writer, struct append *append)
{
	struct process *process = writer->process;
	/* A module from release 0.1.0 may have filled in the rest of the page, after a fork. */
	struct hotpool *hot = &own_page(process)->hotpool;
	word stride = lane_stride(process->is_compact), recipes = recipes_of(process);
	if (hot->pool != (word)process->pool.start || hot->bytes != process->pool.bytes || hot->stride != stride ||
	    hot->recipes != recipes) {
		STORE(WORD(hot->recipes), recipes);
		STORE(WORD(hot->stride), stride);
		STORE(WORD(hot->pool), (word)process->pool.start);
		STORE(WORD(hot->bytes), process->pool.bytes);
	}
	STORE(writer->thread->lane, append->cpu + 1);
	claim_lane(append, writer->token);
}

static enum outcome write_to_lane(struct writer *writer, struct record *record)
{
	struct process *process = writer->process;
	struct append append;
	if (!begin_append(writer, &append, record))
		return RETRY;
	char *pool = process->pool.start;
	u32 buffers = process->lane_bytes / BUFFER_BYTES, backlog = 0;
	word at = append.cursor, room = -at % BUFFER_BYTES, overhead = sizeof *record - sizeof record->event;
	struct buffer next, *new_buffer = 0;
	if (room < sizeof *record) {
		word first = append.cpu * process->lane_bytes;
		u32 index = (at + room - first) / BUFFER_BYTES % buffers;
		/* One buffer stays free, so that the collector can tell a full lane from an empty one. */
		if (!process->never_waits)
			backlog = (index + buffers - LOAD(append.lane->reading)) % buffers;
		if (backlog == buffers - 1)
			return FULL;
		at = first + (word)index * BUFFER_BYTES;
		/* A read fault maps many of the buffer's pages at once, whereas a write fault maps only one. */
		(void)LOAD(pool[at + BUFFER_BYTES - 1]);
		next.number = append.number + 1;
		next.overhead = PEEK(WORD(append.lane->overhead)) + room / sizeof(struct event);
		new_buffer = &next;
		overhead += room + sizeof next;
	}
	take_order(writer, record);
	append.order = record->order;
	int may_continue = stamp_turn(process->shared, &append, record);
	if (!append_record(&append, pool, at, new_buffer, record))
		return RETRY;
	ADD(WORD(append.lane->overhead), overhead / sizeof(struct event));
	if (new_buffer) {
		append.buffer = (struct buffer *)(pool + at);
		append.number = next.number;
		at += sizeof next;
	}
	append.cursor = at + sizeof *record;
	if (writer->token && may_continue)
		take_lane(writer, &append);
	if (new_buffer && (process->never_waits || backlog >= 2))
		wake_collector(process->shared, backlog >= buffers / 2);
	return WRITTEN;
}
