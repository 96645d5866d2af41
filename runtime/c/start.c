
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
	 * environment before dlopen. The original environment is on the first stack,
	 * between AT_RANDOM and AT_EXECFN.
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

/* Sends the collector the table of names, and waits for the filled-in slots and the bit vector. */
static void introduce(struct process *process)
{
	u64 began = exact_time(process->shared);
	word table_bytes = __stop_trtools_names - __start_trtools_names;
	word bytes = sizeof(struct hello) + table_bytes + MASK_BYTES;
	long segment = system_call(SYS_shmget, 0, bytes, SHM_NORESERVE | 0600, 0, 0);
	struct hello *hello = segment < 0 ? 0 : attach_segment(segment, 0);
	if (segment >= 0)
		system_call(SYS_shmctl, segment, IPC_RMID, 0, 0, 0);
	if (!hello) {
		send(process, RECORD_HELLO, -1, 0); /* The collector reports the failure. */
		return;
	}
	char *table = (char *)(hello + 1);
	hello->cookie = swap_if_needed(process->cookie);
	hello->table_bytes = swap_if_needed(table_bytes);
	hello->narrow_place = sizeof(word) == 4 ? swap_if_needed((word)hello) : 0;
	hello->address = swap64_if_needed(_trmodule.address);
	system_call(SYS_prctl, PR_GET_NAME, (word)hello->name, 0, 0, 0);
	copy_words(table, __start_trtools_names, table_bytes);
	/*
	 * A collector that can't open the segment never answers, so also stop once it has
	 * read the message.
	 */
	send(process, RECORD_HELLO, segment, 0);
	struct shared *shared = process->shared;
	u32 sent = swap_if_needed(LOAD(shared->queue_head));
	while (!LOAD(hello->answer) && is_recording(shared) &&
	       (int)(swap_if_needed(LOAD(shared->queue_tail)) - sent) < 0)
		wait_on(&hello->answer, 0, 10000000);
	if (swap_if_needed(LOAD(hello->answer)) == ANSWER_TRACE &&
	    swap_if_needed(hello->mask_bytes) <= MASK_BYTES) {
		if (swap_if_needed(hello->cautions) & CAUTION_HIDDEN_CHILDREN) {
			STORE(process->must_ask_ids, 1);
			update_hot_page(process);
		}
		_trmodule.mask_bytes = swap_if_needed(hello->mask_bytes);
		copy_words(__start_trtools_names, table, table_bytes);
		copy_words(_trmask, table + table_bytes, _trmodule.mask_bytes);
	}
	detach_segment(hello);
	if (process->has_extension)
		send(process, RECORD_WAIT, 0, began);
}

/*
 * tracex -p writes into a module from outside, so dlclose must wait until it has finished.
 * While it works, tracex keeps the process's id in the last word of the first stack. Linux
 * leaves that word unused after the program's path, and it is never unmapped.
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

static void finish(void)
{
	(void)EXCHANGE(WORD(_trmodule.address), 0);
	/* Wait about two seconds at most, since tracex may have been killed. */
	for (int tries = 0; tries < 2000 && attach_flag && *attach_flag; tries++) {
		u32 pid = ask_kernel(SYS_getpid);
		if (*attach_flag != pid)
			return;
		wait_on((u32 *)attach_flag, pid, 1000000);
	}
}

static void start(void)
{
	/*
	 * This can run more than once, and an early run may not yet be able to see the
	 * environment.
	 */
	if (_trmodule.cookie)
		return;
	const u8 *random = (const u8 *)auxiliary_value(AT_RANDOM);
	u32 image = 0;
	for (int i = 0; random && i < 16; i++)
		image = (image ^ random[i]) * 0x9e3779b1 + (image >> 15);
	_trhot = _trhot ? _trhot : (const struct hot *)&no_fast_path;
	_trimage = image;
	_trfirst_stack = (word)random;
	find_clock();
	find_attach_flag();
	_trmodule.table = (word)__start_trtools_names;
	_trmodule.table_end = (word)__stop_trtools_names;
	_trmodule.mask = (word)_trmask;
	STORE(WORD(_trmodule.address), (word)&_trmodule);

	/* A set-uid program ignores the variable, since its caller is not to be trusted. */
	const char *value = random && !auxiliary_value(AT_SECURE) ? find_variable((const char *)random) : 0;
	if (!value)
		return;
	_trmodule.segment = take_number(&value);
	_trmodule.cookie = take_number(&value);
	struct process *process = current_process();
	if (process)
		introduce(process);
}

/* Priority 0 runs before every constructor of the program, and after every destructor. */
static void (*start_first)(void) __attribute__((used, section(".init_array.00000"))) = start;
static void (*finish_last)(void) __attribute__((used, section(".fini_array.00000"))) = finish;
#if defined(TRTOOLS_EXECUTABLE)
static void (*start_before_libraries)(void) __attribute__((used, section(".preinit_array"))) = start;
#endif

END_OF_RUNTIME
