// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
/* What the runtime needs from Linux on x86_64: its tasks, stacks and clock. */
#include <linux/irq_work.h>
#include <linux/percpu.h>
#include <linux/sched/task_stack.h>
#include <linux/smp.h>
#include <linux/timekeeping.h>
#include <asm/msr.h>
#include <asm/stacktrace.h>

#include "driver.h"

static_assert(THREAD_SIZE <= TRTOOLS_LARGEST_STACK && IRQ_STACK_SIZE <= TRTOOLS_LARGEST_STACK);
static_assert(TASK_COMM_LEN >= NAME_BYTES && PID_MAX_LIMIT <= IDLE_TID);

DEFINE_PER_CPU_ALIGNED(struct trtools_cpu, trtools_cpu);
struct trtools_session trtools_session;
DECLARE_COMPLETION(trtools_filling);

u64 trtools_port_clock(void)
{
	return trtools_recording.fast ? rdtsc() : ktime_get_mono_fast_ns();
}

struct trtools_stack trtools_port_stack(struct trtools_cpu *cpu, unsigned long sp)
{
	enum { TASK, IRQ, OTHER, TRAP, NMI, MACHINE_CHECK, DOUBLE_FAULT };
	/* This uses the turn's task, since `current` changes in the middle of __switch_to. */
	unsigned long low = (unsigned long)task_stack_page((struct task_struct *)cpu->task.key);
	struct stack_info found;
	unsigned int level;

	if (sp - low < THREAD_SIZE)
		return (struct trtools_stack){ low, THREAD_SIZE, TASK };
	if (!get_stack_info_noinstr((unsigned long *)sp, current, &found))
		return (struct trtools_stack){ sp & -THREAD_SIZE, THREAD_SIZE, OTHER };
	switch ((int)found.type) {
	case STACK_TYPE_IRQ:
		level = IRQ;
		break;
	case STACK_TYPE_EXCEPTION + ESTACK_NMI:
		level = NMI;
		break;
	case STACK_TYPE_EXCEPTION + ESTACK_MCE:
		level = MACHINE_CHECK;
		break;
	case STACK_TYPE_EXCEPTION + ESTACK_DF:
		level = DOUBLE_FAULT;
		break;
	default:
		level = TRAP;
	}
	low = (unsigned long)found.begin;
	return (struct trtools_stack){ low, (unsigned long)found.end - low, level };
}

int trtools_port_in_interrupt(void)
{
	return !in_task();
}

static void wake_recorder(struct irq_work *work)
{
	complete(&trtools_filling);
}

static struct irq_work waker = IRQ_WORK_INIT(wake_recorder);

void trtools_port_wake(void)
{
	irq_work_queue(&waker);
}

static u32 *word_of(struct task_struct *task)
{
	return &trtools_session.words[task->pid ?: PID_MAX_LIMIT + raw_smp_processor_id()];
}

static void begin_turn(struct trtools_cpu *cpu, struct task_struct *task)
{
	u32 *word = word_of(task);

	cpu->task.key = (unsigned long)task;
	cpu->task.tid = task->pid ?: IDLE_TID + raw_smp_processor_id();
	cpu->task.pid = task->tgid;
	cpu->task.name = task->comm;
	cpu->task.word = word;
	if (trtools_session.options & OPTION_ONLY_COMMAND)
		cpu->task.keep = *word & TASK_OF_COMMAND ? TRTOOLS_EVERYTHING : TRTOOLS_NOTHING;
	else if (task->pid && (task->tgid == trtools_session.recorder ||
			       task->tgid == trtools_session.helper))
		cpu->task.keep = TRTOOLS_INTERRUPTS;
	else
		cpu->task.keep = TRTOOLS_EVERYTHING;
}

static void count_living(int change)
{
	__atomic_fetch_add(&trtools_session.counters->living, change, __ATOMIC_SEQ_CST);
}

void trtools_switch(struct task_struct *previous, struct task_struct *next)
{
	struct trtools_cpu *cpu = raw_cpu_ptr(&trtools_cpu);
	bool ended = READ_ONCE(previous->__state) == TASK_DEAD;

	if (!cpu->lane)
		return;
	trtools_end_turn(cpu, ended);
	if (ended && *cpu->task.word & TASK_OF_COMMAND)
		count_living(-1);
	begin_turn(cpu, next);
}

void trtools_fork(struct task_struct *child)
{
	struct trtools_cpu *cpu = raw_cpu_ptr(&trtools_cpu);

	if (!cpu->lane)
		return;
	if (*cpu->task.word & TASK_OF_COMMAND) {
		*word_of(child) |= TASK_OF_COMMAND;
		count_living(1);
	} else {
		*word_of(child) &= ~TASK_OF_COMMAND;
	}
}

void trtools_exec(void)
{
	struct trtools_cpu *cpu = raw_cpu_ptr(&trtools_cpu);

	if (!cpu->lane)
		return;
	trtools_end_turn(cpu, false);
	begin_turn(cpu, current);
}

void trtools_event(u32 word, unsigned long sp, unsigned long code)
{
	trtools_record(raw_cpu_ptr(&trtools_cpu), word, sp, code);
}

static void start_cpu(void *unused)
{
	struct trtools_cpu *cpu = raw_cpu_ptr(&trtools_cpu);
	size_t number = raw_smp_processor_id();
	u32 bytes = trtools_session.buffer_bytes;

	begin_turn(cpu, current);
	trtools_start(cpu, trtools_session.lanes + number * (trtools_head_bytes + bytes), bytes,
		      trtools_session.held + number * trtools_held_bytes);
}

void trtools_start_cpus(void)
{
	on_each_cpu(start_cpu, NULL, true);
	smp_store_release(&trtools_recording.on, 1);
}

static void stop_cpu(void *unused)
{
	raw_cpu_inc(trtools_cpu.busy);
	barrier();
	trtools_stop(raw_cpu_ptr(&trtools_cpu));
	barrier();
	raw_cpu_dec(trtools_cpu.busy);
}

/* Hooks run with interrupts masked, so after this none is using the session's memory. */
void trtools_stop_cpus(void)
{
	smp_store_mb(trtools_recording.on, 0);
	on_each_cpu(stop_cpu, NULL, true);
	irq_work_sync(&waker);
}
