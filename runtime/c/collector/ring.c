
/* With --ring, blocks stay in memory, and only the newest are written, at the end or as a snapshot. */

/* A block's first event, whose changes of time and stack refer to a block that may be gone. */
struct first_event {
	size_t from, to; /* Where those two are among the entries; both 0 if there is no event. */
	u64 time, stack;
};

struct kept_block {
	struct kept_block *next;
	struct first_event first;
	size_t bytes, lasting_bytes; /* Its size, and that of the lasting entries before it. */
	u64 events, lost;
	u8 entries[];
};

static struct {
	u64 size, used; /* The size is 0 without --ring. */
	u64 forgotten; /* The events of the blocks that it no longer has. */
	struct kept_block *oldest, *newest;
	struct first_event first;
	u32 generation; /* Each kept block introduces its threads anew, and this counts those blocks. */
	u8 *lasting; /* A copy of the entries that later ones can't do without. */
	size_t lasting_bytes, lasting_before;
} ring;

/* The latest event's, since the file stores only changes. */
static struct {
	u64 time, stack;
} previous;

static void put_time_and_stack(u64 time, u64 stack)
{
	size_t from = raw.used;
	put_change(&previous.time, time);
	put_change(&previous.stack, stack);
	if (!ring.first.to)
		ring.first = (struct first_event){from - BLOCK_HEADER, raw.used - BLOCK_HEADER, time, stack};
}

/* Makes the entry that began at `from` outlast its block. */
static void keep_for_good(size_t from)
{
	if (!ring.size)
		return;
	ring.lasting = resize(ring.lasting, ring.lasting_bytes + raw.used - from);
	memcpy(ring.lasting + ring.lasting_bytes, raw.block + from, raw.used - from);
	ring.lasting_bytes += raw.used - from;
}

static void keep_block(void)
{
	size_t bytes = raw.used - BLOCK_HEADER;
	if (!bytes)
		return;
	struct kept_block *block = resize(0, sizeof *block + bytes);
	*block = (struct kept_block){0, ring.first, bytes, ring.lasting_before, raw.block_events, raw.lost};
	memcpy(block->entries, raw.block + BLOCK_HEADER, bytes);
	raw.used = BLOCK_HEADER, raw.block_events = raw.lost = 0;
	*(ring.newest ? &ring.newest->next : &ring.oldest) = block;
	ring.newest = block, ring.used += bytes, ring.generation++;
	ring.first = (struct first_event){0, 0, 0, 0}, ring.lasting_before = ring.lasting_bytes;
	while (ring.used - ring.oldest->bytes >= ring.size) {
		block = ring.oldest;
		ring.oldest = block->next, ring.used -= block->bytes, ring.forgotten += block->events;
		free(block);
	}
}

/* Call this only where the next entries need none before them but the lasting ones. */
static void end_block_if_full(void)
{
	if (ring.size && (raw.used >= BLOCK_BYTES || raw.used >= ring.size / 8))
		keep_block();
	else if (raw.used >= BLOCK_BYTES)
		flush_block();
}

/* Writes the blocks that have been kept. */
static void write_ring(void)
{
	if (ring.oldest && ring.oldest->lasting_bytes)
		put_verbatim(ring.lasting, ring.oldest->lasting_bytes);
	int has_had_event = 0;
	for (const struct kept_block *block = ring.oldest; block; block = block->next) {
		size_t done = 0;
		if (block->first.to && !has_had_event) {
			put_verbatim(block->entries, block->first.from);
			put_change(&(u64){0}, block->first.time);
			put_change(&(u64){0}, block->first.stack);
			done = block->first.to, has_had_event = 1;
		}
		put_verbatim(block->entries + done, block->bytes - done);
		raw.block_events = block->events, raw.lost += block->lost;
		flush_block();
	}
}

static void end_raw(void)
{
	put(RAW_END);
	put(clock_now(CLOCK_MONOTONIC));
	flush_block();
}

/* Writes the ring to the first of FILE.snap1, FILE.snap2 and so on that does not exist. */
static void write_snapshot(void)
{
	static u32 number;
	if (raw.is_standard_output) {
		note("warning: no snapshot is written, since the recording goes to standard output; give -o a file");
		return;
	}
	char path[PATH_MAX + 16];
	int descriptor;
	do {
		snprintf(path, sizeof path, "%s.snap%u", raw.path, ++number);
		descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	} while (descriptor < 0 && errno == EEXIST);
	if (descriptor < 0) {
		note("warning: cannot write the snapshot %s: %s", path, strerror(errno));
		return;
	}
	keep_block();
	struct raw_file recording = raw;
	raw = (struct raw_file){.path = path, .descriptor = descriptor, .used = BLOCK_HEADER};
	start_raw();
	write_ring();
	end_raw();
	note("a snapshot of %llu events is in %s", raw.events, path);
	close(descriptor);
	free(raw.block);
	raw = recording;
}
