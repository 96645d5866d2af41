
/* A module's first constructor, which finds the recording, and its last destructor. */

/* glibc passes the arguments to constructors. Other loaders leave garbage, so check that their count lies before them. */
static void note_arguments(int count, char **arguments)
{
	if (!getauxval && count > 0 && word_equals((u32 *)(arguments - 1) + (IS_BIG_ENDIAN && sizeof(word) == 8), count))
		_trenvironment = arguments + count + 1;
}

static const char *value_of(const char *variable)
{
	for (const char *name = VARIABLE; *name; name++)
		if (*variable++ != *name)
			return 0;
	return variable;
}

/*
 * To make room for a title, nginx copies the environment's strings, and leaves their addresses in
 * the original array. That lies just below the auxiliary vector. `end` is the top of the first stack.
 */
static const char *find_moved_variable(const char *random, const char *end)
{
	/* The vector's types and the count of arguments are below this, and addresses are not. */
	enum { LOWEST_ADDRESS = 1 << 16, LONGEST = sizeof VARIABLE + 4 * 11 };
	word *entry = find_random_entry(random);
	if (!entry)
		return 0;
	while (entry[-2] && entry[-2] < LOWEST_ADDRESS)
		entry -= 2;
	/* Each unsetenv leaves one more null there. The count of arguments is not 0. */
	while (!*--entry) {
	}
	for (const char *value; *entry >= LOWEST_ADDRESS; entry--) {
		const char *text = (const char *)*entry;
		if ((text < random || text >= end) && is_readable(text, LONGEST) && (value = value_of(text)))
			return value;
	}
	return 0;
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
	if ((word)(end - random) >= 1 << 24)
		return 0;
	for (const char *at = end; !value && --at > random;)
		value = at[-1] ? 0 : value_of(at);
	return value ? value : find_moved_variable(random, end);
}

static u32 take_number(const char **text)
{
	u32 number = 0;
	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + **text - '0';
	*text += **text == ':';
	return number;
}

/*
 * tracex -p writes into a module from outside, so dlclose must wait until it has finished.
 * While it works, tracex keeps the process's id in the last word of the first stack, and after
 * that the time at which its hold lapses, in case it is killed. Linux leaves that word unused
 * after the program's path, and it is never unmapped.
 */
static volatile u32 *attach_flag;

static void find_attach_flag(void)
{
	const char *end = (const char *)auxiliary_value(AT_EXECFN);
	while (end && *end++) {
	}
	if (end && ((word)end + sizeof(word)) % 4096 == 0)
		attach_flag = (volatile u32 *)end;
}

/* The time is the low half of the milliseconds of CLOCK_REALTIME, which is the same in every time namespace. */
static int is_held(void)
{
	enum { CLOCK_REALTIME = 0, LONGEST = 2000 };
	struct timespec now = {0, 0};
	if (!attach_flag || !*attach_flag || *attach_flag != ask_kernel(SYS_getpid))
		return 0;
	/* A tracex of release 0.1.0 gives no time. */
	if (sizeof(word) < 8 || !attach_flag[1])
		return 1;
	system_call(SYS_clock_gettime, CLOCK_REALTIME, (word)&now, 0, 0, 0);
	return attach_flag[1] - (u32)(now.seconds * 1000 + now.nanoseconds / 1000000) <= LONGEST;
}

static void finish(void)
{
	(void)EXCHANGE(WORD(_trmodule.address), 0);
	for (int tries = 0; tries < 2000 && is_held(); tries++)
		nap(1000000);
}

/* Notes which recording the module is to join, if any. */
static void find_recording(const char *random)
{
	struct process *process = known_process();
	if (process && LOAD(process->extended_cookie) && is_recording(process->shared)) {
		_trmodule.cookie = process->extended_cookie;
		return;
	}
	const char *value = random ? find_variable(random) : 0;
	if (!value)
		return;
	struct source source;
	source.segment = take_number(&value);
	source.cookie = take_number(&value);
	source.door = take_number(&value);
	source.network = take_number(&value);
	/* A set-uid program does not join, since its caller is not to be trusted. */
	if (auxiliary_value(AT_SECURE)) {
		complain(&source, TROUBLE_PRIVILEGED);
		return;
	}
	_trmodule.segment = source.segment;
	_trmodule.door = source.door;
	_trmodule.network = source.network;
	_trmodule.cookie = source.cookie;
}

static void start(int argument_count, char **arguments)
{
	/*
	 * This can run more than once, and an early run may not yet be able to see the
	 * environment.
	 */
	static int has_looked;
	if (_trmodule.cookie || has_looked)
		return;
	note_arguments(argument_count, arguments);
	_trhot = _trhot ? _trhot : (const struct hot *)&no_fast_path;
	learn_of_process();
	find_attach_flag();
	_trmodule.table = (word)__start_trtools_names;
	_trmodule.table_end = (word)__stop_trtools_names;
	_trmodule.mask = (word)_trmask;
	find_recording((const char *)_trfirst_stack);
	has_looked = _trmodule.cookie != 0;
	/* From here on tracex -p can find the module, and it leaves alone one that names its recording. */
	STORE(WORD(_trmodule.address), (word)&_trmodule);

	struct visit visit;
	struct process *process = has_looked ? begin_visit(&visit) : 0;
	if (process) {
		introduce(process);
		end_visit(process, &visit);
	}
}

/* Priority 0 runs before every constructor of the program, and after every destructor. */
static void (*start_first)(int, char **) __attribute__((used, section(".init_array.00000"))) = start;
static void (*finish_last)(void) __attribute__((used, section(".fini_array.00000"))) = finish;
#if defined(TRTOOLS_EXECUTABLE)
static void (*start_before_libraries)(int, char **) __attribute__((used, section(".preinit_array"))) = start;
#endif

END_OF_RUNTIME
