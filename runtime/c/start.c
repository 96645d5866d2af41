
/* Start-up: finding the recording, and introducing the module to the collector. */

static const char *value_of(const char *variable)
{
	for (const char *name = VARIABLE; *name; name++)
		if (*variable++ != *name)
			return 0;
	return variable;
}

static const char *find_variable(const char *random)
{
	char **variable = &__environ ? __environ : 0;
	for (const char *value; variable && *variable; variable++)
		if ((value = value_of(*variable)))
			return value;
	/*
	 * The C library may not be set up yet, or the program may have cleared its
	 * environment before dlopen. The kernel put the original between these two.
	 */
	const char *end = (const char *)auxiliary_value(AT_EXECFN), *value = 0;
	if ((word)(end - random) < 1 << 24)
		while (!value && --end > random)
			value = end[-1] ? 0 : value_of(end);
	return value;
}

static u32 take_number(const char **text)
{
	u32 number = 0;
	for (; **text >= '0' && **text <= '9'; ++*text)
		number = number * 10 + **text - '0';
	*text += **text == ':';
	return number;
}

/* Sends the table of names, and waits for its slots and the bit vector. */
static void introduce(struct process *process)
{
	word table_bytes = __stop_trtools_names - __start_trtools_names;
	word bytes = sizeof(struct hello) + table_bytes + MASK_BYTES;
	long segment = system_call(SYS_shmget, 0, bytes, SHM_NORESERVE | 0600, 0, 0);
	struct hello *hello = segment < 0 ? 0 : attach_segment(segment, 0);
	if (segment >= 0)
		system_call(SYS_shmctl, segment, IPC_RMID, 0, 0, 0);
	if (!hello) {
		send(process, RECORD_HELLO, -1); /* For the collector to report. */
		return;
	}
	char *table = (char *)(hello + 1);
	hello->cookie = ordered(process->cookie);
	hello->table_bytes = ordered(table_bytes);
	hello->narrow_place = sizeof(word) == 4 ? ordered((word)hello) : 0;
	hello->address = ordered64(_trmodule.address);
	system_call(SYS_prctl, PR_GET_NAME, (word)hello->name, 0, 0, 0);
	copy_words(table, __start_trtools_names, table_bytes);
	/* A collector that can't open the segment answers by passing the message. */
	send(process, RECORD_HELLO, segment);
	struct shared *shared = process->shared;
	u32 sent = ordered(LOAD(shared->queue_head));
	while (!LOAD(hello->answer) && is_recording(shared) &&
	       (int)(ordered(LOAD(shared->queue_tail)) - sent) < 0)
		wait_on(&hello->answer, 0, 10000000);
	if (ordered(LOAD(hello->answer)) == ANSWER_TRACE && ordered(hello->mask_bytes) <= MASK_BYTES) {
		if (ordered(hello->cautions) & CAUTION_HIDDEN_CHILDREN) {
			STORE(process->wary, 1);
			publish(process);
		}
		_trmodule.mask_bytes = ordered(hello->mask_bytes);
		copy_words(__start_trtools_names, table, table_bytes);
		copy_words(_trmask, table + table_bytes, _trmodule.mask_bytes);
	}
	detach_segment(hello);
}

/*
 * tracex -p writes into a module from outside, so dlclose must wait for it. Its
 * sign is the process's id in the last word of the first stack, which Linux
 * leaves unused after the program's path, and which is never unmapped.
 */
static volatile u32 *attach_sign;

static void find_attach_sign(void)
{
	const char *end = (const char *)auxiliary_value(AT_EXECFN);
	while (end && *end++) {
	}
	if (end && ((word)end + sizeof(word)) % 4096 == 0)
		attach_sign = (volatile u32 *)end;
}

static void finish(void)
{
	(void)EXCHANGE(WORD(_trmodule.address), 0);
	/* Not for ever: tracex may have been killed. */
	for (int tries = 0; tries < 2000 && attach_sign && *attach_sign; tries++) {
		u32 pid = ask_kernel(SYS_getpid);
		if (*attach_sign != pid)
			return;
		wait_on((u32 *)attach_sign, pid, 1000000);
	}
}

static void start(void)
{
	/* It may run more than once, and only a later run may be able to see the environment. */
	if (_trmodule.cookie)
		return;
	const u8 *random = (const u8 *)auxiliary_value(AT_RANDOM);
	u32 image = 0;
	for (int i = 0; random && i < 16; i++)
		image = (image ^ random[i]) * 0x9e3779b1 + (image >> 15);
	_trimage = image;
	_trfirst_stack = (word)random;
	find_clock();
	find_attach_sign();
	_trmodule.table = (word)__start_trtools_names;
	_trmodule.table_end = (word)__stop_trtools_names;
	_trmodule.mask = (word)_trmask;
	STORE(WORD(_trmodule.address), (word)&_trmodule);

	/* A set-uid program takes no orders from its caller. */
	const char *value = random && !auxiliary_value(AT_SECURE) ? find_variable((const char *)random) : 0;
	if (!value)
		return;
	_trmodule.segment = take_number(&value);
	_trmodule.cookie = take_number(&value);
	struct process *process = current_process();
	if (process)
		introduce(process);
}

/* Ahead of every constructor that a program can have. */
static void (*start_first)(void) __attribute__((used, section(".init_array.00000"))) = start;
static void (*finish_last)(void) __attribute__((used, section(".fini_array.00000"))) = finish;
#if defined(TRTOOLS_EXECUTABLE)
static void (*start_before_libraries)(void) __attribute__((used, section(".preinit_array"))) = start;
#endif

END_OF_RUNTIME
