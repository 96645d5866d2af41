
/* Writes a probe's record. A tracer has every thread, so no signal handler can begin in here. */

#define PEEK(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

enum { PAGE_BYTES = 4096, RAX = 0 };

extern const struct home _trhome __attribute__((visibility("hidden")));

struct record {
	u64 *at, *end;
	word good_page; /* One that is known to be readable. */
	u64 data_left; /* Of the bytes that a system call has moved. */
	int is_too_long;
	u64 empty_piece[2];
};

static long system_call(long number, word first, word second, word third, word fourth)
{
	register word r10 __asm__("r10") = fourth;
	__asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
	return number;
}

static u64 least(u64 a, u64 b)
{
	return a < b ? a : b;
}

static int is_traced(struct board *board)
{
	return PEEK(board->keeper) & KEEPER_BITS;
}

enum { SYS_FUTEX = 202, FUTEX_WAIT = 0, FUTEX_WAKE = 1 };

static void wake_tracer(struct board *board)
{
	if (LOAD(board->is_asleep) && __atomic_exchange_n(&board->is_asleep, 0, __ATOMIC_SEQ_CST)) {
		__atomic_add_fetch(&board->bell, 1, __ATOMIC_SEQ_CST);
		system_call(SYS_FUTEX, (word)&board->bell, FUTEX_WAKE, 1, 0);
	}
}

/* It ends by itself, so that the tracer's death is noticed. */
static void nap(u32 *place, u32 value)
{
	word time[2] = {0, 50000000};
	system_call(SYS_FUTEX, (word)place, FUTEX_WAIT, value, (word)time);
}

/* The tracer takes the thread out of the hook, so this returns only if there is none any more. */
static void summon(struct board *board, u32 *place, u32 value)
{
	while (is_traced(board)) {
		STORE(*place, value);
		wake_tracer(board);
		nap(place, value);
	}
}

static struct lane *find_lane(struct board *board)
{
	u64 key;
	__asm__ volatile("rdfsbase %0" : "=r"(key));
	key ^= _trhome.salt;
	u32 *hint = &board->hints[(key * 0x9e3779b97f4a7c15 >> 40) % HINTS];
	struct lane *lane = &board->lanes[PEEK(*hint) % LANES];
	if (PEEK(lane->key) == key)
		return lane;
	for (u32 i = 0; i < least(PEEK(board->lanes_used), LANES); i++) {
		if (PEEK(board->lanes[i].key) == key) {
			PUBLISH(*hint, i);
			return &board->lanes[i];
		}
	}
	return 0;
}

static int has_room(struct lane *lane)
{
	return lane->head - lane->known_tail <= LANE_WORDS - RECORD_WORDS;
}

static int wait_for_room(struct board *board, struct lane *lane)
{
	for (lane->known_tail = LOAD(lane->tail); !has_room(lane); lane->known_tail = LOAD(lane->tail)) {
		if (!is_traced(board))
			return 0;
		STORE(lane->wants, WANTS_ROOM);
		wake_tracer(board);
		if (LOAD(lane->tail) == lane->known_tail)
			nap(&lane->wants, WANTS_ROOM);
	}
	return 1;
}

/* The kernel tries, so a bad address causes no fault. Linux reads the set before it looks at what to do with it. */
static int is_readable(struct record *record, word address)
{
	enum { SYS_RT_SIGPROCMASK = 14, NO_SUCH_WAY = -1, EINVAL = 22 };
	word page = address & -PAGE_BYTES;
	if (page != record->good_page && (!page || system_call(SYS_RT_SIGPROCMASK, NO_SUCH_WAY, page, 0, 8) != -EINVAL))
		return 0;
	record->good_page = page;
	return 1;
}

/* Adds a piece, and returns it. */
static const u64 *copy(struct record *record, word from, u64 bytes, int is_text)
{
	typedef u64 loose_word __attribute__((aligned(1)));
	u64 *piece = record->at, count = 0;
	if (record->end - piece < 3) {
		record->is_too_long = 1;
		return record->empty_piece;
	}
	u8 *to = (u8 *)(piece + 2);
	u64 room = (u8 *)record->end - to;
	while (count < bytes && is_readable(record, from + count)) {
		if (count == room) {
			record->is_too_long = 1;
			break;
		}
		u64 end = least(least(bytes, room), count + PAGE_BYTES - (from + count) % PAGE_BYTES);
		for (; !is_text && count + 8 <= end; count += 8)
			*(loose_word *)(to + count) = *(const volatile loose_word *)(from + count);
		for (; count < end; count++) {
			to[count] = *(const volatile u8 *)(from + count);
			if (is_text && !to[count])
				bytes = end = count + 1;
		}
	}
	piece[0] = from;
	piece[1] = count;
	record->at += 2 + (count + 7) / 8;
	return piece;
}

static void copy_vectors(struct record *record, word from, u64 bytes, u32 most_data)
{
	const u64 *piece = copy(record, from, bytes, 0);
	for (const u64 *vector = piece + 2; vector < piece + 2 + piece[1] / 16 * 2; vector += 2) {
		u64 length = least(vector[1], record->data_left);
		record->data_left -= length;
		copy(record, vector[0], least(length, most_data), 0);
	}
}

static void copy_messages(struct record *record, word from, u64 bytes, u32 most_data)
{
	enum { NAME, NAME_BYTES, VECTORS, VECTOR_COUNT, CONTROL, CONTROL_BYTES, WORDS = 7 };
	enum { LONGEST_NAME = 128, MOST_VECTORS = 1024 };
	const u64 *piece = copy(record, from, bytes, 0);
	/* Of several messages, the result is their number. */
	if (bytes > 8 * WORDS)
		record->data_left = -1;
	for (const u64 *it = piece + 2; it + WORDS <= piece + 2 + piece[1] / 8; it += WORDS + 1) {
		copy(record, it[NAME], least((u32)it[NAME_BYTES], LONGEST_NAME), 0);
		copy(record, it[CONTROL], least(it[CONTROL_BYTES], PAGE_BYTES), 0);
		copy_vectors(record, it[VECTORS], 16 * least(it[VECTOR_COUNT], MOST_VECTORS), most_data);
	}
}

static void follow(struct record *record, const struct step *step, const u64 *registers)
{
	u64 count = step->count == ONE ? 1 : registers[step->count % REGISTERS];
	if (step->count & AS_INT)
		count = (int)count < 0 ? 0 : (u32)count;
	word from = registers[step->base % REGISTERS] + (int)step->offset;
	u64 bytes = least(least(count, step->most) * step->unit, step->most);
	if (step->action == COPY_VECTORS)
		copy_vectors(record, from, bytes, step->most_data);
	else if (step->action == COPY_MESSAGES)
		copy_messages(record, from, bytes, step->most_data);
	else
		copy(record, from, bytes, step->action == COPY_TEXT);
}

static void stamp(struct board *board, u64 *heading)
{
	enum { SYS_CLOCK_GETTIME = 228, CLOCK_MONOTONIC = 1, CPU_BITS = 0xfff };
	u32 low, high, place;
	__asm__ volatile("rdtscp" : "=a"(low), "=d"(high), "=c"(place));
	heading[1] = (u64)high << 32 | low;
	heading[2] = place & CPU_BITS;
	if (!PEEK(board->uses_counter)) {
		/* The vDSO may have probes of its own. */
		word time[2] = {0, 0};
		system_call(SYS_CLOCK_GETTIME, CLOCK_MONOTONIC, (word)time, 0, 0);
		heading[1] = time[0] * 1000000000 + time[1];
	}
}

static void write_record(struct board *board, struct lane *lane, struct frame *frame, u32 offset, int is_result)
{
	const struct recipe *recipe = (const struct recipe *)(_trhome.recipes + offset);
	if (!has_room(lane) && !wait_for_room(board, lane))
		return;
	u64 head = lane->head, result = frame->registers[RAX];
	u64 *start = (u64 *)(board + 1) + (lane - board->lanes) * (LANE_WORDS + RECORD_WORDS) + head % LANE_WORDS;
	u64 *at = start + HEADING_WORDS;
	__builtin_prefetch(start + 64, 1);
	for (u32 left = recipe->registers; left; left &= left - 1)
		*at++ = frame->registers[__builtin_ctz(left)];
	/* A system call that failed has written nothing. */
	if (recipe->steps && !(is_result && result > -4096ul)) {
		struct record record = {at, start + RECORD_WORDS, (word)frame & -PAGE_BYTES, is_result ? result : -1ul, 0, {0, 0}};
		for (u32 i = 0; i < recipe->steps; i++)
			follow(&record, (const struct step *)(recipe + 1) + i, frame->registers);
		if (record.is_too_long)
			return summon(board, &lane->wants, WANTS_TRACER);
		at = record.at;
	}
	start[0] = frame->slot << 32 | (at - start);
	stamp(board, start);
	PUBLISH(frame->new_head, head + (at - start));
	PUBLISH(lane->head, head + (at - start));
	if ((head ^ frame->new_head) >= LANE_WORDS / 4)
		wake_tracer(board);
}

__attribute__((used, visibility("hidden"))) void _trcapture(struct frame *frame)
{
	struct board *board = (struct board *)_trhome.board;
	const u32 *of_calls = (const u32 *)_trhome.recipes;
	u32 kind = frame->slot >> 32, offset = kind, number = frame->registers[RAX];
	if (kind == BEFORE_CALL)
		offset = of_calls[2 * least(number, LAST_CALL)];
	if (offset == NO_RECIPE || !is_traced(board))
		return;
	struct lane *lane = find_lane(board);
	if (!lane)
		return summon(board, &board->has_stranger, 1);
	if (PEEK(lane->is_muted))
		return;
	if (kind == AFTER_CALL)
		offset = lane->open_call ? of_calls[2 * least(lane->open_call - 1, LAST_CALL) + 1] : NO_RECIPE;
	if (offset == SUMMON)
		return summon(board, &lane->wants, WANTS_TRACER);
	if (offset != NO_RECIPE)
		write_record(board, lane, frame, offset, kind == AFTER_CALL);
	if (kind == BEFORE_CALL || kind == AFTER_CALL)
		PUBLISH(lane->open_call, kind == BEFORE_CALL ? number + 1 : 0);
}
