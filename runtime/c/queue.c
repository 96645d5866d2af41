
/* Writing to the queue, which takes messages, and the events of threads that can't use a lane. */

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
	entry->spare = swap_if_needed(record->spare);
	entry->event.place = swap64_if_needed(record->event.place);
	entry->event.time = swap_if_needed(record->event.time);
	entry->event.word = swap_if_needed(record->event.word);
}

/*
 * Clears the owner of the record's CPU, so that the lane's next writer begins with a record,
 * which is ordered after this one. Without that, times on this CPU could go backwards.
 */
static void interrupt_lane(struct process *process, const struct record *record)
{
	u32 cpu = record->details & DETAIL_CPU;
	word *owner = &WORD(lane_of(process, cpu)->owner);
	if (cpu < process->cpus && PEEK(*owner))
		STORE(*owner, 0);
}

static enum outcome write_to_queue(struct process *process, struct record *record)
{
	struct shared *shared = process->shared;
	set_cpu(record, current_cpu(process->emulated));
	interrupt_lane(process, record);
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
