
/* What the kernel left on the first stack: the auxiliary vector, and the original environment. */

enum { AT_SECURE = 23, AT_RANDOM = 25, AT_EXECFN = 31, AT_SYSINFO_EHDR = 33 };

extern char **__environ __attribute__((weak));
extern word getauxval(word type) __attribute__((weak));
extern int *__errno_location(void) __attribute__((weak));

/* The original array of the environment, for a module that can see no C library; else 0. */
PER_MODULE char **_trenvironment;

/* glibc passes the arguments to constructors. Other loaders leave garbage, so check that their count lies before them. */
static void note_arguments(int count, char **arguments)
{
	if (!getauxval && count > 0 && word_equals((u32 *)(arguments - 1) + (IS_BIG_ENDIAN && sizeof(word) == 8), count))
		_trenvironment = arguments + count + 1;
}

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

/*
 * Finds the unused value of the entry that ends the vector. It is the one word that all of a
 * process's modules can find and that exec clears. The vector lies just below its random bytes.
 */
static word *find_anchor(const u8 *random)
{
	enum { MOST_WORDS = 256 };
	word *entry = (word *)((word)random & -sizeof(word)) - 2;
	for (int i = 0; random && i < MOST_WORDS; i++, entry--) {
		if (entry[0] != AT_RANDOM || entry[1] != (word)random)
			continue;
		while (entry[0])
			entry += 2;
		return entry + 1;
	}
	return 0;
}

static const char *value_of(const char *variable)
{
	for (const char *name = VARIABLE; *name; name++)
		if (*variable++ != *name)
			return 0;
	return variable;
}

/* The value of the variable that names the recording; or 0. */
static const char *find_variable(const char *random)
{
	char **variable = &__environ ? __environ : 0;
	for (const char *value; variable && *variable; variable++)
		if ((value = value_of(*variable)))
			return value;
	/*
	 * The C library may not be set up yet, or the program may have cleared its
	 * environment before dlopen. The original environment is on the first stack,
	 * between AT_RANDOM and AT_EXECFN.
	 */
	const char *end = (const char *)auxiliary_value(AT_EXECFN), *value = 0;
	if ((word)(end - random) < 1 << 24)
		while (!value && --end > random)
			value = end[-1] ? 0 : value_of(end);
	return value;
}
