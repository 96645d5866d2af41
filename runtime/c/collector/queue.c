
/* Reads the queue, which has messages, and the events of threads that can't use a lane. */

enum { PHASE = QUEUE_RECORDS - 1 };

static struct {
	u32 ticket, head;
	int has_next;
	struct record next;
} queue;

static void announce_room(void)
{
	STORE(shared->queue_tail, queue.ticket);
	if (LOAD(shared->waiting)) {
		STORE(shared->waiting, 0);
		wake(&shared->waiting);
	}
}

static void look_at_queue(void)
{
	queue.head = LOAD(shared->queue_head);
	if (queue.head - queue.ticket > QUEUE_RECORDS) {
		is_damaged = 1, queue.has_next = 0;
		STORE(shared->queue_head, queue.head = queue.ticket);
	}
}

static u32 free_for_next_lap(void)
{
	return ((queue.ticket & ~PHASE) + QUEUE_RECORDS) | SLOT_FREE;
}

static void next_ticket(void)
{
	if (++queue.ticket % (QUEUE_RECORDS / 4) == 0)
		announce_room();
}

/* A copy of the next record that was there at the latest look; or 0. */
static struct record *peek_queue(void)
{
	while (!queue.has_next && queue.ticket != queue.head) {
		struct record *record = &shared->queue[queue.ticket & PHASE];
		u32 state = LOAD(record->state), next = free_for_next_lap();
		if (state == ((queue.ticket & ~PHASE) | SLOT_DONE)) {
			queue.next = *record, queue.has_next = 1;
		} else if (queue.ticket + 1 == queue.head) {
			break;
		} else {
			/*
			 * The record is unfinished and others follow. Its writer may be
			 * dead or stopped, so skip it; a writer that is alive will notice
			 * and write it again.
			 */
			if ((state & PHASE) == SLOT_WRITING || (state & PHASE) == SLOT_PASSED)
				next = (state & ~PHASE) | SLOT_PASSED;
			if (__sync_bool_compare_and_swap(&record->state, state, next))
				next_ticket();
		}
	}
	return queue.has_next ? &queue.next : 0;
}

static void advance_queue(void)
{
	__atomic_store_n(&shared->queue[queue.ticket & PHASE].state, free_for_next_lap(), __ATOMIC_RELEASE);
	queue.has_next = 0;
	next_ticket();
}
