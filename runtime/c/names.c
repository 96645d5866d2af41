
/* Telling tracex what threads are called, since a brief one is gone before tracex could look. */

/* Returns whether this is the first time that the thread's name has come up. */
static int mark_as_named(struct process *process, u32 own_tid)
{
	struct desk *desk = desk_of(process);
	u32 hash = hash_of_thread(process, own_tid);
	if (!desk || PEEK(desk->named[hash % THREAD_SLOTS]) == hash)
		return 0;
	STORE(desk->named[hash % THREAD_SLOTS], hash);
	return 1;
}

static void put_name(struct record *record, const u32 *name)
{
	u64 halves[2];
	copy_words(halves, name, NAME_BYTES);
	/* Text has no byte order, so this undoes the swap that each field gets. */
	record->thread_pointer = swap64_if_needed(*(volatile u64 *)&halves[0]);
	record->event.place = swap64_if_needed(*(volatile u64 *)&halves[1]);
}

/* `own_tid` is the thread to be named, or 0 for this one. */
OUT_OF_LINE static void send_name(struct process *process, u32 own_tid, const u32 *name)
{
	struct writer writer;
	struct record record;
	record.kind = RECORD_RENAME;
	if (!identify(process, &writer, &record))
		return;
	mark_as_named(process, own_tid ? own_tid : writer.own_tid);
	put_name(&record, name);
	record.event.word = own_tid == writer.own_tid ? 0 : own_tid;
	write_record(&writer, &record, 0);
}

/* Asks the kernel for this thread's name, unless a filter may forbid that. Returns whether it came. */
static int get_name(struct process *process, u32 *name)
{
	return !(process->cautions & CAUTION_SANDBOXED) && system_call(SYS_prctl, PR_GET_NAME, (word)name, 0, 0, 0) == 0;
}

static void learn_process_name(struct process *process)
{
	if (!process->name[0])
		get_name(process, process->name);
}

/* A patched module needs no answer from the collector, so it only says that it is there. */
static void announce_if_patched(struct process *process)
{
	static u32 announced_to;
	if (!IS_AGENT || PEEK(announced_to) == process->cookie)
		return;
	struct writer writer;
	struct record record;
	record.kind = RECORD_PATCHED;
	if (!identify(process, &writer, &record))
		return;
	STORE(announced_to, process->cookie);
	learn_process_name(process);
	put_name(&record, process->name);
	record.event.word = _trmodule.traits;
	write_record(&writer, &record, 0);
}

/* At a thread's first event: it may have inherited a name, or have been named by code without trace points. */
OUT_OF_LINE static void send_present_name(struct process *process)
{
	u32 name[NAME_BYTES / 4] = {0, 0, 0, 0};
	if (get_name(process, name) && !is_same_text((const char *)name, (const char *)process->name))
		send_name(process, 0, name);
}

#if HAS_DOOR
/* Copies a name as the kernel would, and returns its length, or -1 if it can't be read. A long one gives NAME_BYTES. */
static int copy_name(u32 *to, const char *name)
{
	for (int length = 0; length < NAME_BYTES; length++) {
		const char *next = name + length;
		if ((!length || (word)next % PAGE_BYTES == 0) && !is_readable(next, 1))
			return -1;
		if (!*next)
			return length;
		((volatile char *)to)[length] = length < NAME_BYTES - 1 ? *next : 0;
	}
	return NAME_BYTES;
}

/* `thread` is a pthread_t, or 0 for this thread. pthread_setname_np refuses a long name, and prctl cuts it. */
static void notice_name(char *thread, const char *text)
{
	struct visit visit;
	struct process *process = begin_visit(&visit);
	if (!process)
		return;
	u32 name[NAME_BYTES / 4] = {0, 0, 0, 0};
	int length = desk_of(process) ? copy_name(name, text) : -1;
	/* A pthread_t is the thread pointer in both glibc and musl. */
	u32 tid = thread && process->tid_offset ? *(volatile u32 *)(thread + process->tid_offset) : 0;
	if (length >= 0 && (!thread || (tid && length < NAME_BYTES)))
		send_name(process, tid, name);
	end_visit(process, &visit);
}

PER_MODULE void _trbefore_setname(char *thread, const char *name)
{
	notice_name(thread, name);
}
#endif
