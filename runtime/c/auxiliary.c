
/* What the kernel left on the first stack: the auxiliary vector. */

enum { AT_SECURE = 23, AT_RANDOM = 25, AT_EXECFN = 31, AT_SYSINFO_EHDR = 33 };

extern char **__environ __attribute__((weak));
extern word getauxval(word type) __attribute__((weak));
extern int *__errno_location(void) __attribute__((weak));

/* The original array of the environment, for a module that can see no C library; else 0. */
#ifdef TRTOOLS_AGENT
extern char **_trenvironment __attribute__((visibility("hidden")));
#else
PER_MODULE char **_trenvironment;
#endif

static word auxiliary_value(word type)
{
	if (getauxval) {
		/*
		 * getauxval sets errno if the kernel gave no such value, and the program
		 * must not see that.
		 */
		int none = 0, *error = __errno_location ? __errno_location() : &none, before = *error;
		word value = getauxval(type);
		*error = before;
		return value;
	}
	/* The vector follows the original array of the environment, which a static program still has. */
	char **variable = _trenvironment ? _trenvironment : &__environ ? __environ : 0;
	if (!variable)
		return 0;
	while (*variable)
		variable++;
	/* Each unsetenv leaves one more null there. */
	while (!*variable)
		variable++;
	for (word *entry = (word *)variable; entry[0]; entry += 2)
		if (entry[0] == type)
			return entry[1];
	return 0;
}

/* The vector's entry for its random bytes, which it lies just below; or 0. */
static word *find_random_entry(const void *random)
{
	enum { MOST_WORDS = 256 };
	word *entry = (word *)((word)random & -sizeof(word)) - 2;
	for (int i = 0; random && i < MOST_WORDS; i++, entry--)
		if (entry[0] == AT_RANDOM && entry[1] == (word)random)
			return entry;
	return 0;
}

/*
 * Finds the unused value of the entry that ends the vector. It is the one word that all of a
 * process's modules can find and that exec clears.
 */
static word *find_anchor(const u8 *random)
{
	word *entry = find_random_entry(random);
	while (entry && entry[0])
		entry += 2;
	return entry ? entry + 1 : 0;
}
