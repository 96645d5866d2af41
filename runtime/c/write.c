
/* Writing a record: choosing where it goes, and waiting for room or counting it as lost. */

/* Whether the record asks the collector to do something. Those always go to the queue. */
static int is_request(const struct record *record)
{
	return record->kind == RECORD_HELLO || record->kind == RECORD_SNAPSHOT || record->kind >= RECORD_BOOTH;
}

static int awaits_answer(u32 kind)
{
	return kind == RECORD_HELLO || kind == RECORD_BOOTH || kind == RECORD_ERRAND;
}

static enum outcome write_once(struct writer *writer, struct record *record, int may_use_lane)
{
	if (writer->rseq && may_use_lane)
		return write_to_lane(writer, record);
	struct flight *flight = flight_of(writer->process);
	if (flight && !is_request(record))
		return write_to_spill(writer, flight, record);
	return write_to_queue(writer->process, record);
}

/*
 * Writes the event of a thread that has given up on its lane. A signal handler must not take the lane
 * meanwhile: the thread's next events would follow the handler's there, with no record to put them after this one.
 */
OUT_OF_LINE static enum outcome write_past_lane(struct writer *writer, struct record *record)
{
	/* Linux would reset the program's action for SIGTRAP if that was blocked at a debugger's step. */
	enum { SIGTRAP = 5 };
	struct signals most, before;
	for (u32 i = 0; i < sizeof most.bits / sizeof(word); i++)
		most.bits[i] = i ? -1UL : ~(1UL << (SIGTRAP - 1));
	system_call(SYS_rt_sigprocmask, SIG_BLOCK, (word)&most, (word)&before, sizeof most, 0);
	release_lane(writer);
	enum outcome outcome = write_once(writer, record, 0);
	restore_signals(&before);
	return outcome;
}

/* Makes the record say that its thread has been waiting for the collector since `began`. */
static void note_wait(struct process *process, struct record *record, u64 began)
{
	if (!process->has_extension || !began)
		return;
	u64 length = exact_time(process->shared) - began;
	u32 shift = 0;
	for (; length >> WAIT_DIGITS; length >>= 1)
		shift++;
	record->details |= DETAIL_WAITED;
	record->lost = shift << WAIT_DIGITS | length;
}

/* Sleeps until there may be room. Returns when the thread began to wait, which is `since` unless that is 0. */
OUT_OF_LINE static u64 wait_for_room(struct process *process, u32 tid, u64 since)
{
	struct shared *shared = process->shared;
	struct waiter *waiter = &process->waiters[tid % WAITERS];
	/* A signal handler's event comes first in the trace, so it reports the wait that it interrupted. */
	if (!since)
		since = LOAD(waiter->tid) == tid ? waiter->since : exact_time(shared);
	waiter->since = since;
	STORE(waiter->tid, tid);
	/* The wait is limited to 10 ms, in case room was made just now or the collector dies. */
	STORE(shared->waiting, swap_if_needed(1));
	wait_on(&shared->waiting, swap_if_needed(1), 10000000);
	STORE(waiter->tid, 0);
	return since;
}

/*
 * Writes `record`, whose kind, ids and event are set, or counts it as lost and returns 0.
 * `waiting_since` is when the thread began to wait for the collector, or 0.
 */
static int write_record(struct writer *writer, struct record *record, u64 waiting_since)
{
	/* Under a debugger that single-steps, or a storm of signals, a restartable sequence never ends, so give up on the lane. */
	enum { LANE_TRIES = 4 };
	struct process *process = writer->process;
	struct shared *shared = process->shared;
	struct thread *thread = writer->thread;
	int is_event = record->kind == RECORD_EVENT, tries = is_event ? LANE_TRIES : 0;
	int may_drop = process->never_waits ? !awaits_answer(record->kind) :
					      is_event && has_option(shared, OPTION_DROP);
	enum outcome outcome = RETRY;
	u32 ticket = 0, has_waited = 0;
	record->lost = record->spare = 0;
#if HAS_COUNTER
	/* The hooks leave watched functions and most values to this code, even in a lane that the thread owns. */
	if (is_event && record->event.word >= VALUED && !waiting_since && writer->rseq && continue_run(writer, record))
		outcome = WRITTEN;
#endif
	while (outcome != WRITTEN && is_recording(shared)) {
		release_lane(writer);
		if (is_event && may_drop && PEEK(thread->lost))
			record->lost += swap_if_needed(EXCHANGE(thread->lost, 0));
		note_wait(process, record, waiting_since);
		int has_given_up = is_event && !tries && writer->rseq && (int)PEEK(writer->rseq->cpu_id) >= 0;
		outcome = has_given_up ? write_past_lane(writer, record) : write_once(writer, record, tries);
		tries -= outcome == RETRY && tries > 0;
		if (outcome != FULL)
			continue;
		wake_collector(shared, 1);
		if (may_drop) {
			STORE(thread->tid, swap_if_needed(record->tid));
			add_shared(&thread->lost, is_event ? record->lost + 1 : 0);
			return 0;
		}
		if (!has_waited++)
			ticket = begin_wait(process, record->tid, exact_time(shared));
		waiting_since = wait_for_room(process, record->tid, waiting_since);
	}
	if (has_waited)
		end_wait(process, record->tid, ticket);
	struct flight *flight = flight_of(process);
	if (!flight || outcome != WRITTEN)
		return outcome == WRITTEN;
	if (is_event) {
		report_event(process, flight, record);
	} else if (!is_request(record)) {
		add_shared(&flight->messages, 1);
		tell_collector(process, flight, record);
	}
	return 1;
}

/* Writes a message, and wakes the collector. */
OUT_OF_LINE static void send(struct process *process, u32 kind, u32 value, u64 waiting_since)
{
	struct writer writer;
	struct record record;
	record.kind = kind;
	record.event.word = value;
	/* The runtime of release 0.1.0 leaves 0 here. */
	record.event.place = REVISION;
	if (identify(process, &writer, &record))
		write_record(&writer, &record, waiting_since);
	wake_collector(process->shared, 1);
}

OUT_OF_LINE static void tell_troubles(struct process *process)
{
	u32 troubles = EXCHANGE(process->troubles, 0);
	for (u32 trouble = 0; troubles && process->has_extension; trouble++, troubles >>= 1)
		if (troubles & 1)
			send(process, RECORD_TROUBLE, trouble, 0);
}
