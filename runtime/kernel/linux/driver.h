/* SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0 */
/* What the device, the port and the hooks share. */
#include <linux/completion.h>
#include <linux/sched.h>

#include "port.h"
#include "device.h"

struct module;

struct trtools_session {
	/* What the recorder maps: the counters, the lanes and the tasks' words. */
	struct counters *counters;
	void *lanes;
	u32 *words;
	void *held;
	u32 buffer_bytes;
	u32 options;
	pid_t recorder, helper;
	bool started;
};

extern struct trtools_session trtools_session;
/* Completed when a lane is filling or a module has come, to wake the recorder. */
extern struct completion trtools_filling;

void trtools_start_cpus(void);
void trtools_stop_cpus(void);

/* The hooks that sites call. They don't follow C's conventions. */
void _trentry(void);
void _trexit(void);
void _trjump(void);

#ifdef CONFIG_MODULES
/* The module loader calls this just before a module's code can run. */
void trtools_add_module(struct module *module, void *table, unsigned int bytes);
long trtools_module_ioctl(unsigned int command, struct loadable __user *argument);
void trtools_release_modules(void);
#else
#define trtools_module_ioctl(command, argument) (-ENOTTY)
#define trtools_release_modules() do { } while (0)
#endif

/* The hooks call these with the arguments of __switch_to, wake_up_new_task and setup_new_exec. */
void trtools_switch(struct task_struct *previous, struct task_struct *next);
void trtools_fork(struct task_struct *child);
void trtools_exec(void);
/* The hooks call this for an event that they can't append themselves. */
void trtools_event(u32 word, unsigned long sp, unsigned long code);
