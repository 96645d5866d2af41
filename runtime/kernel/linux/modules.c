// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
/*
 * The tables of names of loadable modules. The recorder fills in each one's slots, and a
 * module that is loaded during a recording waits for that before any of its code runs.
 *
 * Modules share the kernel's bit vector. Where two functions have one ordinal, the one
 * that is not enabled has a slot of 0, and the recorder ignores its events.
 */
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/wait.h>

#include "driver.h"

EXPORT_SYMBOL(_trmask);
EXPORT_SYMBOL(_trentry);
EXPORT_SYMBOL(_trexit);
EXPORT_SYMBOL(_trjump);

/* The wait has an end, since the recorder may be stopped, or itself be waiting for the module. */
#define PATIENCE (5 * HZ)

struct traced_module {
	struct list_head list;
	struct module *module;
	u32 *table;
	u32 table_bytes, number;
	bool is_filled;
};

/* In the order of their numbers. */
static LIST_HEAD(traced_modules);
static u32 latest_number;
static DEFINE_MUTEX(lock);
static DECLARE_WAIT_QUEUE_HEAD(loaders);

/* Counts a module that runs with no enabled function, though the recorder may have wanted some. */
static void miss(void)
{
	mutex_lock(&lock);
	if (READ_ONCE(trtools_session.started))
		trtools_session.counters->missed_modules++;
	mutex_unlock(&lock);
}

void trtools_add_module(struct module *module, void *table, unsigned int bytes)
{
	struct traced_module *traced;

	if (!bytes)
		return;
	traced = kmalloc(sizeof(*traced), GFP_KERNEL);
	if (!traced) {
		miss();
		return;
	}
	*traced = (struct traced_module){ .module = module, .table = table, .table_bytes = bytes };
	mutex_lock(&lock);
	traced->number = ++latest_number;
	list_add_tail(&traced->list, &traced_modules);
	mutex_unlock(&lock);

	complete(&trtools_filling);
	wait_event_killable_timeout(loaders, smp_load_acquire(&traced->is_filled) ||
				    !READ_ONCE(trtools_session.started), PATIENCE);
	if (!READ_ONCE(traced->is_filled))
		miss();
}

/* Call when the session is no longer `started`. After this, no loader uses its memory. */
void trtools_release_modules(void)
{
	mutex_lock(&lock);
	wake_up_all(&loaders);
	mutex_unlock(&lock);
}

static struct traced_module *first_from(u32 number)
{
	struct traced_module *traced;

	list_for_each_entry(traced, &traced_modules, list)
		if (traced->number >= number)
			return traced;
	return NULL;
}

static int read_module(struct loadable *asked, struct loadable __user *to)
{
	struct traced_module *traced = first_from(asked->number);

	if (!traced)
		return -ENOENT;
	if (asked->table_bytes >= traced->table_bytes &&
	    copy_to_user(u64_to_user_ptr(asked->table), traced->table, traced->table_bytes))
		return -EFAULT;
	asked->number = traced->number;
	asked->table_bytes = traced->table_bytes;
	strscpy_pad((char *)asked->name, traced->module->name, sizeof(asked->name));
	return copy_to_user(to, asked, sizeof(*asked)) ? -EFAULT : 0;
}

/* It copies whole words, since a module that has stopped waiting may be reading its slots. */
static int fill_module(const struct loadable *given)
{
	struct traced_module *traced = first_from(given->number);
	const u32 __user *table = u64_to_user_ptr(given->table);
	const u32 __user *mask = u64_to_user_ptr(given->mask);
	u32 *bits = (u32 *)_trmask, at, word;

	if (!traced || traced->number != given->number)
		return -ENOENT;
	if (given->table_bytes != traced->table_bytes || given->mask_bytes > trtools_mask_bytes)
		return -EINVAL;
	for (at = 0; at < traced->table_bytes / sizeof(word); at++) {
		if (get_user(word, table + at))
			return -EFAULT;
		WRITE_ONCE(traced->table[at], word);
	}
	for (at = 0; trtools_session.started && at < given->mask_bytes / sizeof(word); at++) {
		if (get_user(word, mask + at))
			return -EFAULT;
		smp_store_release(&bits[at], bits[at] | word);
	}
	smp_store_release(&traced->is_filled, true);
	wake_up_all(&loaders);
	return 0;
}

long trtools_module_ioctl(unsigned int command, struct loadable __user *argument)
{
	struct loadable loadable;
	long result;

	if (copy_from_user(&loadable, argument, sizeof(loadable)))
		return -EFAULT;
	mutex_lock(&lock);
	result = command == READ_MODULE ? read_module(&loadable, argument) : fill_module(&loadable);
	mutex_unlock(&lock);
	return result;
}

/* This comes after the module's own exit function, or after its load has failed. */
static int forget_module(struct notifier_block *block, unsigned long state, void *module)
{
	struct traced_module *traced, *next;

	if (state != MODULE_STATE_GOING)
		return NOTIFY_DONE;
	mutex_lock(&lock);
	list_for_each_entry_safe(traced, next, &traced_modules, list) {
		if (traced->module == module) {
			list_del(&traced->list);
			kfree(traced);
		}
	}
	mutex_unlock(&lock);
	return NOTIFY_OK;
}

static struct notifier_block notifier = { .notifier_call = forget_module };

/* It is this early because the kernel can load a module while its drivers start. */
static int __init watch_modules(void)
{
	return register_module_notifier(&notifier);
}
early_initcall(watch_modules);
