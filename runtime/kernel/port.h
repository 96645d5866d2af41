/* SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0 */
/*
 * What the portable runtime, record.c, and a kernel supply to each other.
 *
 * The caller of the runtime must mask the CPU's interrupts, and add 1 to that CPU's `busy`
 * for the length of the call. Neither side may have trace points.
 *
 * A "turn" is the time from a task's arrival on a CPU until it leaves. A "place" is a stack
 * address as events give it; see record() in record.c.
 */
#ifndef TRTOOLS_PORT_H
#define TRTOOLS_PORT_H

/* The offsets in struct trtools_cpu, for a hook that appends events by itself. */
#define TRTOOLS_BUSY 0
#define TRTOOLS_EPOCH 4
#define TRTOOLS_STACK_LOW 8
#define TRTOOLS_FAST_BYTES 16
#define TRTOOLS_STACK_PLACE 24
#define TRTOOLS_LANE 32
#define TRTOOLS_WRAP 40

#ifndef __ASSEMBLER__

typedef unsigned int u32;
typedef unsigned long long u64;

/* Which of a task's events are recorded. */
enum trtools_keep { TRTOOLS_NOTHING, TRTOOLS_INTERRUPTS, TRTOOLS_EVERYTHING };

struct trtools_task {
	u64 key; /* Identifies the task: no two living tasks have the same key. */
	u32 tid, pid;
	const char *name; /* NAME_BYTES long. */
	/* The task's flags and count of lost events, in the memory that the recorder maps. */
	u32 *word;
	enum trtools_keep keep;
};

/* A task's own stack has level 0. Code on a stack interrupts only code on lower levels. */
#define TRTOOLS_LEVELS 8
#define TRTOOLS_LARGEST_STACK 0x10000

struct trtools_stack {
	unsigned long low, bytes;
	unsigned int level;
};

/* Each CPU has one, which starts as zeros. */
struct trtools_cpu {
	/* The low byte counts the hooks running on this CPU; the rest counts the held events. */
	u32 busy;
	/* The clock's high half, as of the latest record. */
	u32 epoch;
	/* The stack of the latest event. A size of 0 sends every event through trtools_record. */
	u64 stack_low, fast_bytes;
	/* The place of that stack's lowest address. */
	u64 stack_place;
	void *lane;
	/* A mask that turns the lane's cursor into the offset of an event. */
	u32 wrap;

	struct trtools_task task;
	/* Whether the record that begins this turn has been written. */
	int introduced;
	/* Under TRTOOLS_INTERRUPTS, the place of the outermost call being recorded; 0 for none. */
	u64 interrupt;
	/* Whether that call has just made a tail call, whose target replaces it. */
	int jumped;
	/* The runtime's stack address while it calls the kernel, whose events are then ignored. */
	unsigned long calling;
	/* Events put aside because they interrupted a hook, and how many more found no room. */
	struct trtools_held *held;
	u32 unheld;
};

struct trtools_recording {
	/* Set once all CPUs have started, and cleared before any stops. */
	int on;
	/* Whether the hooks read the clock as trtools_port_clock does. */
	int fast;
	u32 *sequence;
};

/* What the runtime supplies. */

extern struct trtools_recording trtools_recording;
extern unsigned char _trmask[];
extern const u32 trtools_mask_bytes, trtools_no_counter;
/* Each CPU needs a zeroed lane, which is a head and then buffers, and room for held events. */
extern const u32 trtools_head_bytes, trtools_held_bytes;

/* The kernel sets cpu->task before this, and after each trtools_end_turn. */
void trtools_start(struct trtools_cpu *cpu, void *lane, u32 buffer_bytes, void *held);
void trtools_stop(struct trtools_cpu *cpu);
/* Call when the task leaves the CPU (for ever, if `ended`), or changes its name or id. */
void trtools_end_turn(struct trtools_cpu *cpu, int ended);
/* `word` is the site's slot plus its kind, and `sp` the address of the return address. */
void trtools_record(struct trtools_cpu *cpu, u32 word, unsigned long sp, unsigned long code);

/* What the kernel supplies. These may call functions that have trace points. */

/* The clock must agree across CPUs. */
u64 trtools_port_clock(void);
struct trtools_stack trtools_port_stack(struct trtools_cpu *cpu, unsigned long sp);
int trtools_port_in_interrupt(void);
/* Wakes the recorder, as a lane is filling. It may be called in any context, with any lock held. */
void trtools_port_wake(void);

#endif
#endif
