/* SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0 */
/*
 * What the portable runtime, record.c, and a kernel supply to each other.
 *
 * Whoever calls the runtime has masked the CPU's interrupts, and has added 1 to
 * its `busy` for the length of the call. Neither side may have trace points.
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
	u64 key; /* No two living tasks have the same. */
	u32 tid, pid;
	const char *name; /* NAME_BYTES long. */
	u32 *word; /* The task's own, in the memory that the recorder maps. */
	enum trtools_keep keep;
};

/* A task's own stack has level 0. Code on one level interrupts only lower ones. */
#define TRTOOLS_LEVELS 8
#define TRTOOLS_LARGEST_STACK 0x10000

struct trtools_stack {
	unsigned long low, bytes;
	unsigned int level;
};

/* Each CPU has one, which starts as zeros. */
struct trtools_cpu {
	/* How many hooks are running here; above those bits, how many events are held. */
	u32 busy;
	/* The clock's high half, as of the latest record. */
	u32 epoch;
	/* The latest event's stack. Its size reads 0 if no event may bypass trtools_record. */
	u64 stack_low, fast_bytes;
	/* What the events give as the address of that stack. */
	u64 stack_place;
	void *lane;
	/* The bits of the lane's cursor that are the offset of an event. */
	u32 wrap;

	struct trtools_task task;
	/* Whether the task's turn has its record. */
	int introduced;
	/* Under TRTOOLS_INTERRUPTS: the place of the outermost call that is being kept. */
	u64 interrupt;
	/* Whether that call has just jumped to another, which takes its place. */
	int jumped;
	/* While the runtime calls the kernel: where its stack is. */
	unsigned long calling;
	/* Events that came while a hook was running, and how many found no room. */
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

/* The runtime. */

extern struct trtools_recording trtools_recording;
extern unsigned char _trmask[];
extern const u32 trtools_mask_bytes, trtools_no_counter;
/* Each CPU needs a zeroed lane, which is a head and then buffers, and room for held events. */
extern const u32 trtools_head_bytes, trtools_held_bytes;

/* The kernel sets cpu->task before this, and after each trtools_end_turn. */
void trtools_start(struct trtools_cpu *cpu, void *lane, u32 buffer_bytes, void *held);
void trtools_stop(struct trtools_cpu *cpu);
/* The task leaves the CPU, for good if it has `ended`, or gets another name or id. */
void trtools_end_turn(struct trtools_cpu *cpu, int ended);
/* `word` is the site's slot plus its kind, and `sp` the address of the return address. */
void trtools_record(struct trtools_cpu *cpu, u32 word, unsigned long sp, unsigned long code);

/* The kernel. These may call functions that have trace points. */

/* The same on every CPU. */
u64 trtools_port_clock(void);
struct trtools_stack trtools_port_stack(struct trtools_cpu *cpu, unsigned long sp);
int trtools_port_in_interrupt(void);
/* A lane is filling. This is called in any context, with any lock held. */
void trtools_port_wake(void);

#endif
#endif
