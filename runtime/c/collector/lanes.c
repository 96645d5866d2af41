
/* Reads each CPU's buffers in the pool, and makes a whole record of each event. */

enum {
	LANE_BUFFERS = 16,
	BUFFER_SLOTS = BUFFER_BYTES / sizeof(struct event),
	LANE_SLOTS = LANE_BUFFERS * BUFFER_SLOTS,
	RECORD_SLOTS = sizeof(struct record) / sizeof(struct event),
};

/* A 32-bit machine has no wider atomics. */
typedef u32 __attribute__((may_alias)) half;
#define LOW_HALF(field) ((half *)&(field))[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__]

static struct reader {
	struct poollane *head;
	const struct event *slots;
	u32 at, waiting; /* The next slot, and how many there were from it on at the latest look. */
	enum { NOTHING, RECORD, EVENT } holds;
	struct record next; /* What it holds, which has been copied out and not yet taken. */
	u64 anchor_time; /* That of the latest record; 0 if there is none. */
	int has_record_ahead, is_held;
} readers[MOST_LANES];

static u32 lane_count;

static void reset_lane(struct reader *lane)
{
	lane->at = lane->waiting = 0, lane->anchor_time = 0;
	STORE(LOW_HALF(lane->head->owner), 0);
	STORE(lane->head->reading, 0);
	lane->head->cursor = (lane - readers + 1) * LANE_SLOTS * sizeof(struct event);
}

static void open_lanes(const struct event *pool)
{
	for (u32 cpu = 0; cpu < lane_count; cpu++) {
		readers[cpu].head = (struct poollane *)((struct lane *)(shared + 1) + cpu);
		readers[cpu].slots = pool + cpu * LANE_SLOTS;
		reset_lane(&readers[cpu]);
	}
}

static void skip_slots(struct reader *lane, u32 count)
{
	u32 buffer = lane->at / BUFFER_SLOTS;
	lane->at = (lane->at + count) % LANE_SLOTS, lane->waiting -= count;
	if (lane->at / BUFFER_SLOTS == buffer)
		return;
	STORE(lane->head->reading, lane->at / BUFFER_SLOTS);
	/* Not at the first room: each wake costs both sides a system call. */
	if (lane->at % (LANE_SLOTS / 4) == 0)
		announce_room();
}

static void load_event(struct reader *lane, struct event event)
{
#ifdef __mips__
	/* The hook leaves the slot little-endian, and puts the kind in the place. */
	u32 kind = event.place % (1 << KIND_BITS);
	event.word = le32toh(event.word) + kind, event.place -= kind;
#endif
	u32 count = event.time & EPOCH_TICKS, anchor = lane->next.state & EPOCH_TICKS;
	u64 time = lane->anchor_time + (count > anchor ? ticks_to_time(count - anchor) : 0);
	lane->next.event = event, lane->next.lost = 0;
	lane->next.epoch = time >> 32, lane->next.event.time = time;
	lane->holds = EVENT;
}

/* Copies out the lane's next record or event, if it had another at the latest look. */
static void load_next(struct reader *lane)
{
	lane->holds = NOTHING;
	while (!lane->holds && lane->waiting) {
		const struct event *slot = lane->slots + lane->at;
		u32 in_buffer = BUFFER_SLOTS - lane->at % BUFFER_SLOTS, used = 1;
		if (in_buffer == BUFFER_SLOTS) {
			/* This slot holds the buffer's number. */
		} else if (slot->word != RECORD_EVENT && lane->anchor_time) {
			load_event(lane, *slot);
		} else if (slot->word == RECORD_EVENT && in_buffer < RECORD_SLOTS && in_buffer <= lane->waiting) {
			/* The record did not fit, and is in the next buffer. */
			used = in_buffer;
		} else if (slot->word == RECORD_EVENT && in_buffer >= RECORD_SLOTS && lane->waiting >= RECORD_SLOTS) {
			memcpy(&lane->next, slot, sizeof lane->next);
			lane->anchor_time = time_of(&lane->next);
			lane->holds = RECORD, lane->has_record_ahead = 0, used = RECORD_SLOTS;
		} else {
			is_damaged = 1;
		}
		skip_slots(lane, used);
	}
}

static void look_at_lane(struct reader *lane, u64 now)
{
	enum { LONGEST_TURN = 10000000 };
	/* No turn may last until the counter has wrapped, or until an error in its rate has grown. */
	if ((now - lane->anchor_time > LONGEST_TURN || !counter.slack) && LOAD(LOW_HALF(lane->head->owner)))
		STORE(LOW_HALF(lane->head->owner), 0);
	u32 cursor = LOAD(LOW_HALF(lane->head->cursor));
	u32 end = cursor / sizeof(struct event) - (lane - readers) * LANE_SLOTS;
	if (end - 1 < LANE_SLOTS && cursor % sizeof(struct event) == 0) {
		lane->waiting = (end - lane->at) % LANE_SLOTS;
		STORE(lane->head->reading, lane->at / BUFFER_SLOTS);
	} else {
		is_damaged = 1;
		reset_lane(lane);
	}
	lane->is_held = lane->has_record_ahead = 0;
}

static int finds_record_ahead(const struct reader *lane)
{
	for (u32 i = 0; i < lane->waiting; i++)
		if (lane->slots[(lane->at + i) % LANE_SLOTS].word == RECORD_EVENT)
			return 1;
	return 0;
}
