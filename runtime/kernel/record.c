// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
/*
 * Writes a kernel's events to its CPUs' lanes. It uses nothing of the kernel's
 * but what port.h lists.
 *
 * With interrupts masked a lane has one writer. An NMI that strikes that writer
 * holds its events aside, and the next writer moves them to the lane.
 */
#include "port.h"
#include "lanes.h"
#include "device.h"

enum {
	/* What a held event adds to trtools_cpu's busy. */
	ONE_HELD = 1 << 8,
	MOST_HELD = 4096,
	/* The recorder is woken after this many bytes, or at each half of a smaller lane. */
	WAKE_BYTES = 8 * BUFFER_BYTES,
	/* More stack than any call to the kernel takes. */
	CALL_BYTES = 2048,
};

struct trtools_held {
	u64 time, place;
	u32 word;
};

struct turn {
	struct record record;
	char name[NAME_BYTES];
};

#define AT(field, offset) \
	_Static_assert(__builtin_offsetof(struct trtools_cpu, field) == offset, "port.h")
AT(busy, TRTOOLS_BUSY);
AT(epoch, TRTOOLS_EPOCH);
AT(stack_low, TRTOOLS_STACK_LOW);
AT(fast_bytes, TRTOOLS_FAST_BYTES);
AT(stack_place, TRTOOLS_STACK_PLACE);
AT(lane, TRTOOLS_LANE);
AT(wrap, TRTOOLS_WRAP);

/* The mask is not in .bss, because sites read it before the kernel has cleared .bss. */
unsigned char _trmask[MASK_BYTES] __attribute__((__section__(".data"), __aligned__(64)));
struct trtools_recording trtools_recording;
const u32 trtools_mask_bytes = MASK_BYTES, trtools_no_counter = OPTION_NO_COUNTER;
const u32 trtools_head_bytes = __builtin_offsetof(struct lane, events);
const u32 trtools_held_bytes = MOST_HELD * sizeof(struct trtools_held);

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)

/* The fast path fills a buffer without checking for room, so the whole buffer must be free. */
static int has_room(struct trtools_cpu *cpu, u32 bytes, u32 kept_free)
{
	struct lane *lane = cpu->lane;
	u32 end = (lane->cursor + bytes + BUFFER_BYTES - 1) & -BUFFER_BYTES;

	return end - LOAD(lane->drained) <= cpu->wrap + sizeof(struct event) - kept_free;
}

/* The recorder can write to the cursor, so nothing is assumed of it. */
static void append(struct trtools_cpu *cpu, const void *content, u32 bytes)
{
	struct lane *lane = cpu->lane;
	char *events = (char *)lane + trtools_head_bytes;
	u32 cursor = lane->cursor, done;
	u32 between_wakes = (WAKE_BYTES - 1) & (cpu->wrap / 2 | (BUFFER_BYTES - 1));

	for (done = 0; done < bytes; done += sizeof(struct event))
		__builtin_memcpy(events + ((cursor + done) & cpu->wrap),
				 (const char *)content + done, sizeof(struct event));
	STORE(lane->cursor, cursor + bytes);
	if (((cursor - 1) ^ (cursor + bytes - 1)) > between_wakes)
		trtools_port_wake();
}

static void write_record(struct trtools_cpu *cpu, u64 time, u32 details)
{
	struct trtools_task *task = &cpu->task;
	struct turn turn = { .record = {
		.epoch = time >> 32,
		.order = ADD(*trtools_recording.sequence, 1),
		.kind = RECORD_EVENT,
		.tid = task->tid,
		.pid = task->pid,
		.lost = *task->word & TASK_LOST,
		.thread_pointer = task->key,
		.details = details,
		.event.time = time,
	} };

	__builtin_memcpy(turn.name, task->name, NAME_BYTES);
	*task->word &= ~TASK_LOST;
	cpu->epoch = time >> 32;
	cpu->introduced = 1;
	append(cpu, &turn, sizeof(turn));
}

static void lose(struct trtools_cpu *cpu, u32 count)
{
	u32 room = TASK_LOST - (*cpu->task.word & TASK_LOST);

	*cpu->task.word += count < room ? count : room;
	cpu->introduced = 0;
}

static void write_event(struct trtools_cpu *cpu, u64 time, u64 place, u32 word)
{
	struct event event = { .place = place, .time = time, .word = word };
	int needs_record = !cpu->introduced || cpu->epoch != time >> 32;
	u32 bytes = sizeof(event) + needs_record * sizeof(struct turn);

	/* The last free buffer is reserved for the records that say a task has ended. */
	if (!has_room(cpu, bytes, BUFFER_BYTES)) {
		lose(cpu, 1);
		return;
	}
	if (needs_record)
		write_record(cpu, time, 0);
	append(cpu, &event, sizeof(event));
}

static void hold(struct trtools_cpu *cpu, u64 time, u64 place, u32 word)
{
	u32 index = LOAD(cpu->busy) / ONE_HELD;

	if (index < MOST_HELD)
		index = ADD(cpu->busy, ONE_HELD) / ONE_HELD;
	if (index < MOST_HELD)
		cpu->held[index] = (struct trtools_held){ time, place, word };
	else
		ADD(cpu->unheld, 1);
}

/*
 * Moves held events to the lane. An NMI may add more meanwhile, so the count is cleared
 * only if it has not changed.
 */
static void release_held(struct trtools_cpu *cpu)
{
	u32 busy = LOAD(cpu->busy), done = 0, unheld;
	u32 most = cpu->task.keep == TRTOOLS_NOTHING ? 0 : MOST_HELD;

	if (busy < ONE_HELD)
		return;
	do {
		for (; done < busy / ONE_HELD && done < most; done++)
			write_event(cpu, cpu->held[done].time, cpu->held[done].place,
				    cpu->held[done].word);
	} while (!__atomic_compare_exchange_n(&cpu->busy, &busy, busy % ONE_HELD, 0,
					      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
	unheld = __atomic_exchange_n(&cpu->unheld, 0, __ATOMIC_SEQ_CST);
	if (unheld && most)
		lose(cpu, unheld);
}

/* Whether an event is part of a call that began in an interrupt. */
static int is_in_interrupt(struct trtools_cpu *cpu, u32 word, u64 place)
{
	u32 kind = word % (1 << KIND_BITS);
	int jumped = cpu->jumped;

	cpu->jumped = 0;
	if (jumped ? place == cpu->interrupt && kind == ENTER : place < cpu->interrupt)
		return 1;
	if (!jumped && place == cpu->interrupt && kind != ENTER) {
		cpu->jumped = kind != EXIT;
		cpu->interrupt = cpu->jumped ? place : 0;
		return 1;
	}
	cpu->interrupt = kind == ENTER && trtools_port_in_interrupt() ? place : 0;
	return cpu->interrupt != 0;
}

/*
 * An event's place is an address as if the task's stacks lay one below the other, by level.
 * An interrupt then nests inside the call that it struck, as any deeper call does.
 */
static void record(struct trtools_cpu *cpu, u32 word, unsigned long sp, unsigned long code)
{
	struct trtools_stack stack = trtools_port_stack(cpu, sp);
	u64 base = (u64)(TRTOOLS_LEVELS - stack.level) * TRTOOLS_LARGEST_STACK;
	u64 place = base + (sp - stack.low), code_bits = (u64)code << STACK_BITS;

	if (LOAD(cpu->busy) % ONE_HELD > 1) {
		hold(cpu, trtools_port_clock(), place | code_bits, word);
		return;
	}
	cpu->fast_bytes = 0;
	release_held(cpu);
	if (cpu->task.keep == TRTOOLS_INTERRUPTS && !is_in_interrupt(cpu, word, place))
		return;
	write_event(cpu, trtools_port_clock(), place | code_bits, word);
	if (cpu->introduced && cpu->task.keep == TRTOOLS_EVERYTHING && trtools_recording.fast) {
		cpu->stack_low = stack.low;
		cpu->stack_place = base;
		cpu->fast_bytes = stack.bytes;
	}
}

/*
 * Ignores events from just below `frame`, which the runtime itself causes. Returns the old
 * value.
 */
static unsigned long mute(struct trtools_cpu *cpu, void *frame)
{
	unsigned long outer = cpu->calling;

	STORE(cpu->calling, (unsigned long)frame);
	return outer;
}

void trtools_record(struct trtools_cpu *cpu, u32 word, unsigned long sp, unsigned long code)
{
	unsigned long outer;

	if (!LOAD(trtools_recording.on)) {
		cpu->fast_bytes = 0;
		return;
	}
	if (cpu->task.keep == TRTOOLS_NOTHING || cpu->calling - sp < CALL_BYTES)
		return;
	outer = mute(cpu, &outer);
	record(cpu, word, sp, code);
	STORE(cpu->calling, outer);
}

void trtools_end_turn(struct trtools_cpu *cpu, int ended)
{
	unsigned long outer = mute(cpu, &outer);

	release_held(cpu);
	if (ended && cpu->task.keep != TRTOOLS_NOTHING && LOAD(trtools_recording.on) &&
	    has_room(cpu, sizeof(struct turn), 0))
		write_record(cpu, trtools_port_clock(), DETAIL_ENDED);
	cpu->fast_bytes = 0;
	cpu->introduced = 0;
	cpu->interrupt = 0;
	STORE(cpu->calling, outer);
}

void trtools_start(struct trtools_cpu *cpu, void *lane, u32 buffer_bytes, void *held)
{
	cpu->wrap = buffer_bytes - sizeof(struct event);
	cpu->held = held;
	STORE(cpu->lane, lane);
}

void trtools_stop(struct trtools_cpu *cpu)
{
	trtools_end_turn(cpu, 0);
	cpu->task.keep = TRTOOLS_NOTHING;
	STORE(cpu->lane, (void *)0);
}
