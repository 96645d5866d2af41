// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
/* /dev/trtools, through which one tracex at a time records the kernel. */
#include <linux/buildid.h>
#include <linux/cpu.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/security.h>
#include <linux/suspend.h>
#include <linux/uaccess.h>
#include <linux/version.h>
#include <linux/vmalloc.h>
#include <asm/sections.h>

#include "driver.h"

extern char __start_trtools_names[], __stop_trtools_names[];
extern const char trtools_notes[] __asm__("__start_notes");
extern const char trtools_notes_end[] __asm__("__stop_notes");

static struct trtools_session *const session = &trtools_session;
static atomic_t opened;
/* Guards the session against two threads of one recorder. */
static DEFINE_MUTEX(lock);

static size_t table_bytes(void)
{
	return __stop_trtools_names - __start_trtools_names;
}

static size_t spare_memory(void)
{
	return si_mem_available() / 2 * PAGE_SIZE;
}

static int device_open(struct inode *inode, struct file *file)
{
	if (!capable(CAP_SYS_ADMIN) || security_locked_down(LOCKDOWN_TRACEFS))
		return -EPERM;
	/* A Xen PV guest can't mask interrupts with cli, as the hooks do. */
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return -EOPNOTSUPP;
	return atomic_xchg(&opened, 1) ? -EBUSY : 0;
}

static ssize_t device_read(struct file *file, char __user *to, size_t bytes, loff_t *offset)
{
	return simple_read_from_buffer(to, bytes, offset, __start_trtools_names, table_bytes());
}

static int device_mmap(struct file *file, struct vm_area_struct *area)
{
	struct counters *counters = smp_load_acquire(&session->counters);

	if (!counters)
		return -EINVAL;
	/* A child's copy would keep the device open after its recorder's death. */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_set(area, VM_DONTCOPY);
#else
	area->vm_flags |= VM_DONTCOPY;
#endif
	return remap_vmalloc_range(area, counters, area->vm_pgoff);
}

static int describe(struct description __user *to)
{
	struct description description = {
		.layout = DEVICE_VERSION,
		.cpus = nr_cpu_ids,
		.tids = PID_MAX_LIMIT,
		.landmarks = { (char *)_trentry - _text, _etext - _text, (char *)_trmask - _text,
			       _end - _text },
		.spare_memory = spare_memory(),
	};

	static_assert(sizeof(description.build_id) == BUILD_ID_SIZE_MAX);
	build_id_parse_buf(trtools_notes, (unsigned char *)description.build_id,
			   trtools_notes_end - trtools_notes);
	return copy_to_user(to, &description, sizeof(description)) ? -EFAULT : 0;
}

static int reserve(unsigned long bytes)
{
	size_t lanes = nr_cpu_ids * (trtools_head_bytes + bytes);
	size_t words = (PID_MAX_LIMIT + nr_cpu_ids) * sizeof(u32);
	size_t held = (size_t)nr_cpu_ids * trtools_held_bytes;
	struct counters *counters;

	if (session->counters || !is_power_of_2(bytes) || bytes < SMALLEST_LANE || bytes > LARGEST_LANE)
		return -EINVAL;
	/* Refuse here, or the OOM killer would end other processes to make room. */
	if (lanes > spare_memory())
		return -ENOMEM;
	session->held = session->held ?: vmalloc(held);
	counters = session->held ? vmalloc_user(sizeof(*counters) + lanes + words) : NULL;
	if (!counters)
		return -ENOMEM;
	session->buffer_bytes = bytes;
	session->lanes = counters + 1;
	session->words = session->lanes + lanes;
	smp_store_release(&session->counters, counters);
	return 0;
}

static pid_t global_id(pid_t seen_by_caller)
{
	pid_t id;

	rcu_read_lock();
	id = pid_nr(find_vpid(seen_by_caller));
	rcu_read_unlock();
	return id;
}

static void disable_sites(void)
{
	memset(_trmask, 0, trtools_mask_bytes);
	WRITE_ONCE(session->started, false);
	cpu_hotplug_enable();
	trtools_release_modules();
}

static int start(const struct plan __user *from)
{
	struct plan plan;

	if (copy_from_user(&plan, from, sizeof(plan)))
		return -EFAULT;
	if (!session->counters || session->started || plan.mask_bytes > trtools_mask_bytes)
		return -EINVAL;
	if (copy_from_user(__start_trtools_names, u64_to_user_ptr(plan.table), table_bytes()))
		return -EFAULT;
	/*
	 * A CPU that is coming up passes sites while its %gs base is zero, as in load_percpu_segment.
	 * A hook would fault there, and so would the fault's handler, for ever.
	 */
	WRITE_ONCE(session->started, true);
	cpu_hotplug_disable();
	if (copy_from_user(_trmask, u64_to_user_ptr(plan.mask), plan.mask_bytes)) {
		disable_sites();
		return -EFAULT;
	}
	/* No function has ordinal 0. Its bit turns on the hooks that follow tasks. */
	_trmask[0] |= 1;
	session->options = plan.options;
	session->recorder = current->tgid;
	session->helper = global_id(plan.helper);
	session->words[global_id(plan.command)] = TASK_OF_COMMAND;
	session->counters->living = 1;
	trtools_recording.fast = !(plan.options & trtools_no_counter);
	trtools_recording.sequence = &session->counters->sequence;
	reinit_completion(&trtools_filling);
	trtools_start_cpus();
	return 0;
}

static int stop(void)
{
	if (!session->started)
		return -EINVAL;
	trtools_stop_cpus();
	disable_sites();
	return 0;
}

static long change(unsigned int command, unsigned long argument)
{
	switch (command) {
	case RESERVE:
		return reserve(argument);
	case START:
		return start((void __user *)argument);
	case STOP:
		return stop();
	case READ_MODULE:
	case FILL_MODULE:
		return trtools_module_ioctl(command, (void __user *)argument);
	}
	return -ENOTTY;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	long result;

	switch (command) {
	case DESCRIBE:
		return describe((void __user *)argument);
	case AWAIT:
		wait_for_completion_interruptible_timeout(&trtools_filling,
							  msecs_to_jiffies(argument));
		return 0;
	case ROUSE:
		complete(&trtools_filling);
		return 0;
	}
	mutex_lock(&lock);
	result = change(command, argument);
	mutex_unlock(&lock);
	return result;
}

static int device_release(struct inode *inode, struct file *file)
{
	stop();
	vfree(session->counters);
	vfree(session->held);
	*session = (struct trtools_session){};
	atomic_set_release(&opened, 0);
	return 0;
}

/* Resuming from sleep also runs traced functions before there is per-CPU data. */
static int refuse_sleep(struct notifier_block *block, unsigned long action, void *unused)
{
	bool prepares = action == PM_SUSPEND_PREPARE || action == PM_HIBERNATION_PREPARE;

	return prepares && READ_ONCE(session->started) ? notifier_from_errno(-EBUSY) : NOTIFY_DONE;
}

static struct notifier_block sleep_notifier = { .notifier_call = refuse_sleep };

/* Turning SMT on brings CPUs up even while hotplug is disabled. */
static int refuse_cpu(unsigned int cpu)
{
	return READ_ONCE(session->started) ? -EBUSY : 0;
}

static const struct file_operations operations = {
	.open = device_open,
	.read = device_read,
	.mmap = device_mmap,
	.unlocked_ioctl = device_ioctl,
	.release = device_release,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "trtools",
	.fops = &operations,
	.mode = 0600,
};

static int __init trtools_init(void)
{
	int state = cpuhp_setup_state_nocalls(CPUHP_BP_PREPARE_DYN, "trtools:prepare", refuse_cpu, NULL);

	if (state < 0)
		return state;
	return register_pm_notifier(&sleep_notifier) ?: misc_register(&device);
}
device_initcall(trtools_init);
