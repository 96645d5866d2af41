
/* Arguments, results and notes. Each is a group of value slots, which go the way that events do. */

/* The slots that a thread is writing. */
struct group {
	struct writer writer;
	struct record record;
	u32 details; /* The record's, before any slot was written. */
	u32 position;
	u64 waiting_since;
	int is_first_event;
	int is_note; /* Its text is the caller's to keep mapped, so a test of the address is enough. */
	int is_broken; /* Set once a slot has been dropped, and counted as the one lost event. */
};

/* Whether the page at `address` can be read. The kernel tries, so a bad address causes no fault. */
static int is_page_readable(struct process *process, word address)
{
	enum { NO_SUCH_WAY = -1 };
	/* Linux reads the set before it looks at what to do with it. An emulator does not. */
	if (process->emulated)
		return is_readable((const void *)address, 1);
	return address >= PAGE_BYTES &&
	       system_call(SYS_rt_sigprocmask, NO_SUCH_WAY, address & -SIGNAL_SET_BYTES, 0, SIGNAL_SET_BYTES, 0) == -EINVAL;
}

/* A seccomp filter may kill a process that calls process_vm_readv. */
static int may_ask_for_copies(struct process *process)
{
	enum { PR_GET_SECCOMP = 21 };
	if (process->emulated || process->cautions & CAUTION_SANDBOXED)
		return 0;
	if (!PEEK(process->copying))
		STORE(process->copying, system_call(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0, 0) > 0 ? COPIES_ITSELF : ASKS_FOR_COPIES);
	return PEEK(process->copying) == ASKS_FOR_COPIES;
}

/* Copies as many of the bytes as can be read, and returns their number. With `is_text`, it may stop after a zero. */
static u32 read_memory(struct group *group, u8 *to, word from, u32 bytes, int is_text)
{
	enum { EFAULT = 14 };
	struct process *process = group->writer.process;
	if (!group->is_note && may_ask_for_copies(process)) {
		word ours[2] = {(word)to, bytes}, theirs[2] = {from, bytes};
		u32 tid = process->hot->stale_tid ? ask_kernel(SYS_gettid) : group->writer.own_tid;
		long copied = copy_from_thread(tid, ours, theirs);
		if (copied >= 0 || copied == -EFAULT)
			return copied < 0 ? 0 : copied;
		STORE(process->copying, COPIES_ITSELF);
	}
	u32 count = 0;
	for (; count < bytes && !(is_text && count && !to[count - 1]); count++) {
		if ((!count || (from + count) % PAGE_BYTES == 0) && !is_page_readable(process, from + count))
			break;
		to[count] = *(const volatile u8 *)(from + count);
	}
	return count;
}

static struct process *begin_group(struct group *group, struct visit *visit)
{
	struct process *process = begin_visit(visit);
	if (!process)
		return 0;
	group->record.kind = RECORD_EVENT;
	/* A board's collector has no desk, and knows nothing of values. */
	if (!desk_of(process) || !prepare_event(process, &group->writer, &group->record, &group->is_first_event)) {
		end_visit(process, visit);
		return 0;
	}
	group->details = group->record.details;
	group->waiting_since = visit->waiting_since;
	group->position = group->is_broken = group->is_note = 0;
	return process;
}

/* Writes the event that is in the group's record. */
static void write_in_group(struct group *group)
{
	group->record.details = group->details;
	group->is_broken = group->is_broken || !write_record(&group->writer, &group->record, group->waiting_since);
	group->waiting_since = 0;
}

static void end_group(struct group *group, struct visit *visit)
{
	if (group->is_first_event)
		send_present_signal_stack(group->writer.process);
	end_visit(group->writer.process, visit);
}

OUT_OF_LINE static void put_slot(struct group *group, u32 holds, u32 length, u64 place)
{
	group->record.event.word = VALUE_SLOT | group->position++ << POSITION_SHIFT | holds << HOLDS_SHIFT | length << LENGTH_SHIFT;
	group->record.event.place = place;
	write_in_group(group);
}

/* Writes the string at `address`, which has `most` bytes unless `ends_at_zero` and one comes first. */
OUT_OF_LINE static void put_text(struct group *group, word address, u64 most, int ends_at_zero)
{
	u8 text[TEXT_BYTES + 1];
	u32 wanted = most < sizeof text ? most : sizeof text, length = 0;
	if (!address && (most || ends_at_zero))
		return put_slot(group, HOLDS_WORD, 0, 0);
	u32 copied = wanted ? read_memory(group, text, address, wanted, ends_at_zero) : 0;
	if (wanted && !copied)
		return put_slot(group, HOLDS_NOTHING, 0, 0);
	while (length < copied && (!ends_at_zero || text[length]))
		length++;
	u32 last = length > TEXT_BYTES || (length == copied && copied < wanted) ? HOLDS_CUT : HOLDS_END;
	length = length < TEXT_BYTES ? length : TEXT_BYTES;
	u32 at = 0;
	do {
		u32 bytes = length - at < 8 ? length - at : 8;
		u64 piece = 0;
		for (u32 i = bytes; i--;)
			piece = piece << 8 | text[at + i];
		at += bytes;
		put_slot(group, at < length ? HOLDS_PIECE : last, bytes, piece);
	} while (at < length);
}

static u64 number_in(const u8 *bytes, u32 count)
{
	u64 number = 0;
	for (u32 i = 0; i < count; i++)
		number = number << 8 | bytes[IS_BIG_ENDIAN ? i : count - 1 - i];
	return number;
}

/* Another process may have scribbled on the steps, and must not crash this one. */
static void follow_steps(struct group *group, const struct step *steps, const struct capture *capture, word stack,
			 const saved_register *registers)
{
	enum { STACK_POINTER = 7, FARTHEST = 4096 };
	u32 first = swap_if_needed(PEEK(capture->first_step)), count = swap_if_needed(PEEK(capture->steps));
	u64 value = 0, length = 0;
	int has_value = 0, has_length = 0;
	u8 block[TEXT_BYTES];
	u32 fetched = 0;
	for (u32 i = 0; i < count && i < CAPTURE_STEPS; i++) {
		const struct step *step = &steps[(first + i) % STEPS];
		u32 action = swap_if_needed(PEEK(step->action)), operand = swap_if_needed(PEEK(step->operand));
		if (action == TAKE_REGISTER) {
			has_value = registers && operand < SAVED_REGISTERS;
			value = !has_value ? 0 : CALLS_PUSH && operand == STACK_POINTER ? stack : registers[operand];
		} else if (action == TAKE_STACK) {
			has_value = registers && operand < FARTHEST;
			value = has_value ? number_in((const u8 *)stack + operand, sizeof(word)) : 0;
		} else if (action == TAKE_LOW_HALF) {
			has_value = 1;
			value = operand;
		} else if (action == TAKE_HIGH_HALF) {
			value |= (u64)operand << 32;
		} else if (action == ADD_OPERAND) {
			value += (int)operand;
		} else if (action == FETCH_BLOCK) {
			fetched = has_value && operand <= sizeof block ? read_memory(group, block, value, operand, 0) : 0;
		} else if (action == PICK_BYTES) {
			has_value = operand % 256 + operand / 256 <= fetched;
			value = has_value ? number_in(block + operand % 256, operand / 256) : 0;
		} else if (action == KEEP_LENGTH) {
			has_length = has_value;
			length = value;
		} else if (!has_value || (action == PUT_COUNTED && !has_length)) {
			put_slot(group, HOLDS_NOTHING, 0, 0);
		} else if (action == PUT_WORD) {
			put_slot(group, HOLDS_WORD, 0, value);
		} else {
			put_text(group, value, action == PUT_TEXT ? operand : length, action == PUT_TEXT);
		}
	}
}

/* As _trrecord, for a slot that names a recipe. `registers` is 0 if they no longer hold the arguments. */
PER_MODULE void _trrecord_values(u32 what, word stack, word code, const saved_register *registers)
{
	struct visit visit;
	struct group group;
	struct process *process = begin_group(&group, &visit);
	if (!process)
		return;
	const struct annex *annex = annex_of(process);
	/* The slot may have been read just before its recording ended, and another began. */
	if (annex) {
		const struct recipe *recipe = &annex->recipes[what / sizeof *recipe % RECIPES];
		u32 kind = what % (1 << KIND_BITS);
		if (kind != JUMP)
			follow_steps(&group, annex->steps, kind == ENTER ? &recipe->entry : &recipe->exit, stack, registers);
		put_event(&group.record, swap_if_needed(PEEK(recipe->word)) + kind, stack, code);
		write_in_group(&group);
	}
	end_group(&group, &visit);
}

OUT_OF_LINE static void write_note(word stack, const char *text, u32 ending, long long number)
{
	struct visit visit;
	struct group group;
	if (!begin_group(&group, &visit))
		return;
	group.is_note = 1;
	put_text(&group, (word)text, -1, 1);
	if (ending == ENDS_LABELLED)
		put_slot(&group, HOLDS_WORD, 0, number);
	put_slot(&group, ending, 0, stack);
	end_group(&group, &visit);
}

/* About where an event of the function that uses this would be. */
#define OWN_PLACE ((word)__builtin_frame_address(0) + (CALLS_PUSH ? sizeof(word) : 0))

PER_MODULE void _trnote(const char *text)
{
	if (PEEK(_trmodule.cookie))
		write_note(OWN_PLACE, text, ENDS_NOTE, 0);
}

PER_MODULE void _trvalue(const char *label, long long number)
{
	if (PEEK(_trmodule.cookie))
		write_note(OWN_PLACE, label, ENDS_LABELLED, number);
}
