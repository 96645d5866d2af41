
/*
 * Merges the lanes and the queue. Records go by their numbers, which keeps each thread's events in
 * order. The rest goes by time, since a thread may resume a coroutine that another has left.
 */

/* How many events the hooks wrote by themselves, and how many came as records in lanes or in the queue. */
static struct {
	u64 by_hooks, in_lanes, in_queue;
} routes;

/* Whether some events may lie a whole wrap of the counter further from their anchor than it seems. */
static int may_have_wrapped;

struct pass {
	u32 horizon; /* It takes the records that are numbered before this. */
	u64 until; /* Later events may wait for the next pass. */
};

/* How long before the horizon a record was numbered; the sequence wraps. */
static int age_of(const struct pass *pass, const struct record *record)
{
	return (int)(pass->horizon - record->order);
}

/*
 * Whether the lane's event is for this pass. One from after its start may follow events that it did not see in another
 * lane. But the event can't wait if that would hide a record, or if its process has a clock that runs ahead of ours.
 */
static int is_due(const struct pass *pass, struct reader *lane)
{
	if (lane->holds != EVENT || lane->is_held)
		return 0;
	if (time_of(&lane->next) > pass->until && lane->anchor_time <= pass->until && !lane->has_record_ahead) {
		lane->has_record_ahead = finds_record_ahead(lane);
		lane->is_held = !lane->has_record_ahead;
	}
	return !lane->is_held;
}

static void take_from_lane(struct reader *lane)
{
	*(lane->holds == EVENT ? &routes.by_hooks : &routes.in_lanes) += 1;
	take(&lane->next);
	load_next(lane);
}

/* Takes the rest of any turn that the writer of `record` has had. */
static void finish_turns(const struct record *record)
{
	for (struct reader *lane = readers; lane < readers + lane_count; lane++)
		while (lane->holds == EVENT && lane->next.tid == record->tid)
			take_from_lane(lane);
}

/* Takes whatever must come next. Returns 0 if the rest is for a later pass. */
static int take_next(const struct pass *pass)
{
	struct reader *oldest = 0, *earliest = 0;
	u64 first = -1ULL, second = -1ULL;
	int age = 0;
	for (struct reader *lane = readers; lane < readers + lane_count; lane++) {
		u64 time = time_of(&lane->next);
		if (lane->holds == RECORD && age_of(pass, &lane->next) > age)
			oldest = lane, age = age_of(pass, &lane->next);
		else if (is_due(pass, lane) && (!earliest || time < first))
			earliest = lane, second = first, first = time;
		else if (is_due(pass, lane) && time < second)
			second = time;
	}
	/* A queued record reads the sequence without taking a number, so it comes before the lane's that has the same one. */
	const struct record *queued = peek_queue();
	const struct record *record = queued && age_of(pass, queued) >= age ? queued : oldest ? &oldest->next : 0;
	if (record && time_of(record) < second)
		second = time_of(record);
	if (earliest && first <= second) {
		do
			take_from_lane(earliest);
		while (is_due(pass, earliest) && time_of(&earliest->next) <= second);
	} else if (record) {
		finish_turns(record);
		if (record == queued) {
			routes.in_queue += record->kind == RECORD_EVENT;
			take(record);
			advance_queue();
		} else {
			take_from_lane(oldest);
		}
	}
	return earliest || record;
}

/* A record with a number that has not been given out would hold up its lane for good. Returns whether it had one. */
static int mend_order(const struct pass *pass, struct record *record)
{
	if (!record || (int)(LOAD(shared->sequence) - record->order) >= 0)
		return 0;
	record->order = pass->horizon - 1;
	return is_damaged = 1;
}

static int mend_orders(const struct pass *pass)
{
	int found = mend_order(pass, peek_queue());
	for (struct reader *lane = readers; lane < readers + lane_count; lane++)
		found |= lane->holds == RECORD && mend_order(pass, &lane->next);
	return found;
}

/* Takes all that was written before this call, and if `is_thorough` all that it sees. Returns how many events that was. */
static u64 drain(int is_thorough)
{
	static u64 previous_pass;
	u64 by_hooks = routes.by_hooks, others = routes.in_lanes + routes.in_queue;
	/* A record numbered before the horizon has all its thread's earlier events within what is looked at after it. */
	u32 horizon = LOAD(shared->sequence);
	u64 now = clock_now(CLOCK_MONOTONIC);
	struct pass pass = {horizon, is_thorough ? -1ULL : now};
	look_at_queue();
	for (u32 cpu = 0; cpu < lane_count; cpu++)
		look_at_lane(&readers[cpu], now);
	check_counter(now);
	for (u32 cpu = 0; cpu < lane_count; cpu++)
		if (!readers[cpu].holds)
			load_next(&readers[cpu]);
	while (take_next(&pass) || mend_orders(&pass)) {
	}
	announce_room();
	by_hooks = routes.by_hooks - by_hooks;
	may_have_wrapped |= COUNTER_WRAPS && by_hooks && now - (previous_pass ? previous_pass : start.time) > ticks_to_time(7u << 29);
	previous_pass = now;
	return by_hooks + routes.in_lanes + routes.in_queue - others;
}

/* Writes an end for each thread that has exited. `all` says that every thread has. */
static void end_threads(int all)
{
	for (int i = 0; i < THREAD_CHAINS; i++)
		for (struct known_thread *thread = threads[i]; thread; thread = thread->next)
			if (all || (!has_foreign_ids && syscall(SYS_tgkill, thread->pid, thread->tid, 0) && errno != EPERM))
				thread->ended = clock_now(CLOCK_MONOTONIC);
	/* Only a pass that begins after a thread has ended is sure to take all its events. */
	drain(1);
	for (int i = 0; i < THREAD_CHAINS; i++)
		for (struct known_thread **link = &threads[i], *thread; (thread = *link);) {
			if (!thread->ended) {
				link = &thread->next;
				continue;
			}
			end_block_if_full();
			introduce(thread);
			put_drops(&shared->threads[thread->tid % THREAD_SLOTS], thread->ended);
			put(RAW_ENDED);
			put(thread->tid), put(thread->ended);
			*link = thread->next, last.writer = 0;
			free(thread);
		}
}
