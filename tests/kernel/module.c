// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
/* A module that makes as many calls as its parameter says. Its functions' names begin with PREFIX. */
#include <linux/module.h>

#define NAMED(name) __PASTE(PREFIX, name)

static volatile int sum;

/* It is in a second object, so the linker must join two tables of names. */
void NAMED(leaf)(void);

static noinline __used void NAMED(round)(void)
{
	NAMED(leaf)();
	sum++;
}

static int NAMED(set)(const char *text, const struct kernel_param *parameter)
{
	int rounds, error = kstrtoint(text, 10, &rounds);

	while (!error && rounds-- > 0)
		NAMED(round)();
	return error;
}

static const struct kernel_param_ops operations = { .set = NAMED(set) };
module_param_cb(rounds, &operations, NULL, 0200);

/* Without `__used`, clang would name these two after their aliases, init_module and cleanup_module. */
static __used int __init NAMED(init)(void)
{
	NAMED(leaf)();
	return 0;
}

static __used void __exit NAMED(exit)(void)
{
	NAMED(leaf)();
	sum++;
}

/* The kernel's macros don't expand their arguments. */
#define EXPANDED(macro, name) macro(name)
EXPANDED(module_init, NAMED(init));
EXPANDED(module_exit, NAMED(exit));
MODULE_DESCRIPTION("Calls for the tests of trtools");
MODULE_LICENSE("Dual MIT/GPL");
