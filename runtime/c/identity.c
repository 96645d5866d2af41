
/*
 * Records carry the ids that tracex sees. A thread in another PID namespace knows other ids for
 * itself, so it asks once, and the answer stays on the desk for as long as the thread lives.
 */

static u32 hash_of_thread(struct process *process, u32 own_tid)
{
	u32 hash = (own_page(process)->birth * 0x85ebca6b + own_tid) * 0x9e3779b1;
	return hash ^ hash >> 15;
}

static u32 made_up_id(struct process *process, u32 own_id)
{
	note_trouble(process, TROUBLE_MADE_UP);
	return MADE_UP + hash_of_thread(process, own_id) % MADE_UP;
}

/* The thread's entry, which may be new; or 0 if there is no room. */
static struct identity *find_identity(struct process *process, struct desk *desk, u32 own_tid)
{
	u32 first = hash_of_thread(process, own_tid), birth = swap_if_needed(own_page(process)->birth);
	for (u32 i = 0; i < 2 * IDENTITY_PROBES; i++) {
		struct identity *entry = &desk->identities[(first + i % IDENTITY_PROBES) % IDENTITIES];
		if (LOAD(entry->birth) == birth && LOAD(entry->own_tid) == swap_if_needed(own_tid))
			return entry;
		if (i >= IDENTITY_PROBES && COMPARE_SWAP(entry->birth, 0, birth, SEQ_CST)) {
			STORE(entry->own_tid, swap_if_needed(own_tid));
			return entry;
		}
	}
	return 0;
}

/* Asks tracex to fill in the entry of the thread whose own ids are in `own`. */
OUT_OF_LINE static void ask_identity(struct process *process, struct desk *desk, struct identity *entry, const struct record *own)
{
	enum { STEP = 5000000, PATIENCE = 20 };
	struct shared *shared = process->shared;
	struct record question;
	question.kind = RECORD_WHO;
	question.pid = own->pid;
	question.tid = own->tid;
	question.image = own->image;
	question.thread_pointer = question.details = question.lost = question.spare = 0;
	question.event.word = entry - desk->identities;
	/* tracex reads the number there to tell this process from others with the same ids. */
	question.event.place = process->emulated ? 0 : (word)&own_page(process)->birth;
	/* Only a module that is being loaded may wait for long in these modes. */
	int is_hasty = own->kind != RECORD_BOOTH && own->kind != RECORD_ERRAND && (process->never_waits || has_option(shared, OPTION_DROP));
	enum outcome outcome = RETRY;
	for (u32 steps = 0; !LOAD(entry->tid) && is_recording(shared); steps++) {
		while (outcome != WRITTEN && (outcome = write_to_queue(process, &question)) == RETRY) {
		}
		wake_collector(shared, 1);
		if (is_hasty && (steps == PATIENCE || PEEK(desk->is_unattended))) {
			STORE(desk->is_unattended, 1);
			COMPARE_SWAP(entry->tid, 0, swap_if_needed(MADE_UP), SEQ_CST);
			return;
		}
		wait_on(&entry->tid, 0, STEP);
	}
}

OUT_OF_LINE static void translate_ids(struct process *process, struct record *record)
{
	struct own_page *own = own_page(process);
	struct desk *desk = desk_of(process);
	int is_child = record->pid != own->hot.pid;
	/* A child that shares its parent's memory has no page of its own on which to keep this. */
	if (!desk || (own->is_native && !is_child_of(process, 0) && record->pid != 1))
		return;
	struct identity *entry = find_identity(process, desk, record->tid);
	if (entry && !LOAD(entry->tid))
		ask_identity(process, desk, entry, record);
	u32 tid = entry ? swap_if_needed(LOAD(entry->tid)) : 0, pid = entry ? swap_if_needed(LOAD(entry->pid)) : 0;
	if (!tid || tid == MADE_UP) {
		/* The thread's process keeps the id that its other threads have used. */
		pid = is_child ? 0 : PEEK(own->pid);
		pid = pid ? pid : made_up_id(process, record->pid);
		tid = record->tid == record->pid ? pid : made_up_id(process, record->tid);
	} else if (pid & NATIVE && !is_child && !PEEK(own->pid)) {
		process->native_pid = record->pid;
		STORE(own->is_native, 1);
	}
	record->pid = pid & ~NATIVE;
	record->tid = tid;
	if (!is_child && !COMPARE_SWAP(own->pid, 0, record->pid, SEQ_CST))
		record->pid = own->pid;
}

/* Fills in who is writing. Returns 0 if --no-children leaves the process out. */
static int identify(struct process *process, struct writer *writer, struct record *record)
{
	find_own_ids(process, writer, record);
	if (is_left_out(process, record->pid))
		return 0;
	u32 slot = writer->own_tid;
	if (!PEEK(own_page(process)->is_native) || (record->pid != process->hot->pid && process->has_extension)) {
		u32 own_tid = record->tid;
		translate_ids(process, record);
		slot = record->tid == own_tid ? slot : record->tid;
	}
	writer->thread = &process->shared->threads[slot % THREAD_SLOTS];
	return 1;
}
