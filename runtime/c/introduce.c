
/* A module sends the collector its table of names, and waits for the filled-in slots and its bit vector. */

static word table_size(void)
{
	/* With --gc-sections, lld keeps a section for a reference into it, but not for one to its bounds. */
	__asm__ volatile("" : : "r"(&names_padding));
	return __stop_trtools_names - __start_trtools_names;
}

static void fill_hello(struct process *process, struct hello *hello)
{
	hello->cookie = swap_if_needed(process->cookie);
	hello->table_bytes = swap_if_needed(table_size());
	hello->narrow_place = sizeof(word) == 4 ? swap_if_needed((word)hello) : 0;
	hello->address = swap64_if_needed(_trmodule.address);
	learn_process_name(process);
	copy_words(hello->name, process->name, NAME_BYTES);
}

/* Sends a message about `hello`, and returns whether the module is to be traced. */
static int ask(struct process *process, struct hello *hello, u32 kind, u32 value)
{
	STORE(hello->answer, 0);
	send(process, kind, value, 0);
	/* A collector that can't open the segment never answers, so also stop once it has read the message. */
	struct shared *shared = process->shared;
	u32 sent = swap_if_needed(LOAD(shared->queue_head));
	while (!LOAD(hello->answer) && is_recording(shared) &&
	       (int)(swap_if_needed(LOAD(shared->queue_tail)) - sent) < 0)
		wait_on(&hello->answer, 0, 10000000);
	return swap_if_needed(LOAD(hello->answer)) == ANSWER_TRACE && swap_if_needed(hello->mask_bytes) <= MASK_BYTES;
}

static void take_answer(struct process *process, const struct hello *hello)
{
	if (hello->cautions)
		take_cautions(process, swap_if_needed(hello->cautions) & CAUTION_HIDDEN_CHILDREN);
	_trmodule.mask_bytes = swap_if_needed(hello->mask_bytes);
}

/* For a recorder that has no desk, or none free. */
static void introduce_in_segment(struct process *process)
{
	/* A signal that ended the process just here would leave the segment behind for good. */
	struct signals before;
	block_signals(&before);
	long segment = system_call(SYS_shmget, 0, sizeof(struct hello) + table_size() + MASK_BYTES, SHM_NORESERVE | 0600, 0, 0);
	struct hello *hello = segment < 0 ? 0 : as_address(attach_segment(segment, 0));
	if (segment >= 0)
		system_call(SYS_shmctl, segment, IPC_RMID, 0, 0, 0);
	restore_signals(&before);
	if (!hello) {
		send(process, RECORD_HELLO, -1, 0); /* The collector reports the failure. */
		return;
	}
	char *table = (char *)(hello + 1);
	fill_hello(process, hello);
	copy_words(table, __start_trtools_names, table_size());
	if (ask(process, hello, RECORD_HELLO, segment)) {
		take_answer(process, hello);
		copy_words(__start_trtools_names, table, table_size());
		copy_words(_trmask, table + table_size(), _trmodule.mask_bytes);
	}
	detach_segment(hello);
}

/* Returns 0 if all booths stay taken, as they do by processes that are stopped. */
static struct booth *take_booth(struct process *process, struct desk *desk, u32 tid)
{
	enum { PATIENCE = 2000 };
	for (u32 tries = 0; tries < PATIENCE && is_recording(process->shared); tries++) {
		for (struct booth *booth = desk->booths; booth < desk->booths + BOOTHS; booth++)
			if (COMPARE_SWAP(booth->holder, 0, swap_if_needed(tid), SEQ_CST))
				return booth;
		/* tracex then frees those whose holders were killed. */
		if (tries % 100 == 0)
			send(process, RECORD_BOOTH, BOOTHS, 0);
		nap(1000000);
	}
	return 0;
}

static word piece_size(word at, word end)
{
	return end - at < PIECE_BYTES ? end - at : PIECE_BYTES;
}

static void introduce_in_booth(struct process *process, struct booth *booth, u32 number)
{
	word table_bytes = table_size();
	fill_hello(process, &booth->hello);
	booth->turn = booth->hello.mask_bytes = 0;
	for (word at = 0; at < table_bytes; at += PIECE_BYTES) {
		copy_words(booth->piece, __start_trtools_names + at, piece_size(at, table_bytes));
		if (!ask(process, &booth->hello, RECORD_BOOTH, number))
			return;
	}
	take_answer(process, &booth->hello);
	for (word at = 0, end = table_bytes + _trmodule.mask_bytes; at < end; at += 4) {
		if (at && at % PIECE_BYTES == 0 && !ask(process, &booth->hello, RECORD_BOOTH, number))
			return;
		char *place = at < table_bytes ? __start_trtools_names + at : (char *)_trmask + (at - table_bytes);
		*(volatile u32 *)place = booth->piece[at % PIECE_BYTES / 4];
	}
}

static void introduce(struct process *process)
{
	u64 began = exact_time(process->shared);
	struct desk *desk = desk_of(process);
	struct writer writer;
	struct record who;
	who.kind = RECORD_BOOTH;
	if (!identify(process, &writer, &who))
		return;
	u32 wait = begin_wait(process, who.tid, began);
	struct booth *booth = desk ? take_booth(process, desk, who.tid) : 0;
	if (booth) {
		introduce_in_booth(process, booth, booth - desk->booths);
		STORE(booth->holder, 0);
	} else {
		introduce_in_segment(process);
	}
	if (process->has_extension)
		send(process, RECORD_WAIT, 0, began);
	end_wait(process, who.tid, wait);
}
