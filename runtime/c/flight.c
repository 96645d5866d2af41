
/* What only the flight recorder has: two rings of records, and the watch on slow calls. */

static struct flight *flight_of(struct process *process)
{
	return process->flight.cookie ? (struct flight *)process->flight.start : 0;
}

/*
 * Overwrites the oldest of a ring's `count` records, and returns the ticket that it took.
 * It gives up, and returns TICKETS, only if a program has scribbled on the ring.
 */
static u32 write_to_ring(u32 *head, struct record *ring, u32 count, const struct record *record)
{
	u32 tickets = TICKETS - TICKETS % count;
	for (u32 tries = 0; tries < count; tries++) {
		u32 found, ticket;
		do {
			found = PEEK(*head);
			ticket = swap_if_needed(found) % tickets;
		} while (!COMPARE_SWAP(*head, found, swap_if_needed((ticket + 1) % tickets), SEQ_CST));
		struct record *entry = &ring[ticket % count];
		u32 state = LOAD(entry->state), mine = ticket << STATE_BITS;
		/* Leave an entry to a writer that is stopped in it, and to any that overtook us meanwhile. */
		if (swap_if_needed(state) % (1 << STATE_BITS) == SLOT_WRITING ||
		    (swap_if_needed(LOAD(*head)) + tickets - ticket) % tickets > count ||
		    !COMPARE_SWAP(entry->state, state, swap_if_needed(mine | SLOT_WRITING), SEQ_CST))
			continue;
		copy_record(entry, record);
		STORE(entry->state, swap_if_needed(mine | SLOT_DONE));
		return ticket;
	}
	return TICKETS;
}

static enum outcome write_to_spill(struct writer *writer, struct flight *flight, struct record *record)
{
	struct process *process = writer->process;
	set_cpu(record, current_cpu(process->emulated));
	/* The stamp comes first: a late stamp with an early number would delay other threads' events. */
	stamp(process->shared, record);
	take_order(writer, record);
	interrupt_lane(process, record);
	u32 ticket = write_to_ring(&flight->spill_head, (struct record *)(flight + 1), process->spill_records, record);
	return ticket == TICKETS ? FULL : WRITTEN;
}

static void tell_collector(struct process *process, struct flight *flight, const struct record *record)
{
	u32 ticket = write_to_ring(&flight->watched_head, flight->watched, WATCHED_RECORDS, record);
	if ((ticket + 1) % (WATCHED_RECORDS / 4) == 0)
		wake_collector(process->shared, 1);
}

static u64 stamp_of(const struct record *record)
{
	return (u64)record->epoch << 32 | record->event.time;
}

/*
 * Sends the collector an event of a watched function. The collector pairs these, but it may be
 * stopped, or asleep. So a thread also times its innermost watched call, and at the end of a slow
 * one counts it, sends the entry again in case that was overwritten, and wakes the collector.
 */
static void watch(struct process *process, struct flight *flight, struct record *record)
{
	u32 limit = record->event.word >> LIMIT_SHIFT & (LIMITS - 1);
	u32 kind = record->event.word & ((1 << KIND_BITS) - 1);
	struct record *entered = &flight->entered[(record->tid * LIMITS + limit) % ENTERED_RECORDS];
	limit += record->details & DETAIL_NANOSECONDS ? 0 : LIMITS;
	if (kind == ENTER) {
		copy_words(entered, record, sizeof *record);
	} else if (kind == EXIT && entered->tid == record->tid &&
		   entered->event.word + EXIT == record->event.word &&
		   (entered->event.place ^ record->event.place) << (64 - STACK_BITS) == 0) {
		if ((long long)(stamp_of(record) - stamp_of(entered)) > (long long)swap64_if_needed(flight->limits[limit])) {
			entered->details |= DETAIL_SLOW;
			record->details |= DETAIL_SLOW;
			tell_collector(process, flight, entered);
			add_shared(&flight->slow_calls, 1);
		}
		entered->tid = 0;
	}
	tell_collector(process, flight, record);
	if (record->details & DETAIL_SLOW)
		wake_collector(process->shared, 1);
}

/* Tells the collector, which reads no lane until a snapshot is due, what it must know of an event. */
OUT_OF_LINE static void report_event(struct process *process, struct flight *flight, struct record *record)
{
	u32 *announced = &flight->announced[record->tid % THREAD_SLOTS];
	if (PEEK(*announced) != (record->tid ^ record->image)) {
		STORE(*announced, record->tid ^ record->image);
		record->kind = RECORD_THREAD_START;
		tell_collector(process, flight, record);
		record->kind = RECORD_EVENT;
	}
	if (record->event.word & WATCHED)
		watch(process, flight, record);
}
