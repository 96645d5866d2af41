
/* Messages, and the raw file. */

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...)
{
	char line[2 * PATH_MAX];
	va_list values;
	va_start(values, format);
	vsnprintf(line, sizeof line, format, values);
	va_end(values);
	fprintf(stderr, "trcollect: %s\n", line);
}

#define fail(...) (note(__VA_ARGS__), exit(1))

static void *resize(void *memory, size_t bytes)
{
	if (!(memory = realloc(memory, bytes ? bytes : 1)))
		fail("out of memory; the trace ends here");
	return memory;
}

static u64 clock_now(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (u64)now.tv_sec * 1000000000 + now.tv_nsec;
}

enum { BLOCK_HEADER = 8, BLOCK_BYTES = 64 << 10 };

static struct raw_file {
	const char *path;
	int descriptor, is_standard_output, failed;
	u8 *block; /* It begins with room for its length and checksum. */
	size_t used, room;
	u64 bytes, events, lost, block_events;
} raw = {.used = BLOCK_HEADER};

static void store_little(u8 *at, u32 value)
{
	for (int i = 0; i < 4; i++)
		at[i] = value >> 8 * i;
}

static u32 checksum(const u8 *bytes, size_t count)
{
	static u32 table[256];
	for (u32 i = 1; !table[255]; i++) {
		u32 value = i;
		for (int bit = 0; bit < 8; bit++)
			value = value >> 1 ^ (value & 1 ? 0xedb88320 : 0);
		table[i] = value;
	}
	u32 sum = ~0u;
	while (count--)
		sum = sum >> 8 ^ table[(sum ^ *bytes++) & 255];
	return ~sum;
}

static void write_out(const u8 *bytes, size_t count)
{
	while (count && !raw.failed) {
		ssize_t done = write(raw.descriptor, bytes, count);
		if (done > 0) {
			bytes += done, count -= done, raw.bytes += done;
		} else if (errno != EINTR) {
			raw.failed = 1;
			note("cannot write %s: %s; the trace ends here, and later events count as lost. "
			     "Make room, or enable fewer functions", raw.path, strerror(errno));
		}
	}
}

/* Writes the block out. An entry can't span blocks, so call this only between entries. */
static void flush_block(void)
{
	size_t length = raw.used - BLOCK_HEADER;
	if (!length)
		return;
	store_little(raw.block, length);
	store_little(raw.block + 4, checksum(raw.block + BLOCK_HEADER, length));
	write_out(raw.block, raw.used);
	*(raw.failed ? &raw.lost : &raw.events) += raw.block_events;
	raw.used = BLOCK_HEADER, raw.block_events = 0;
}

static void make_room(size_t bytes)
{
	if (raw.used + bytes > raw.room)
		raw.block = resize(raw.block, raw.room = raw.used + bytes + BLOCK_BYTES);
}

/* Appends a number as a varint: seven bits a byte, the lowest first. */
static void put(u64 value)
{
	make_room(10);
	for (; value >= 0x80; value >>= 7)
		raw.block[raw.used++] = value | 0x80;
	raw.block[raw.used++] = value;
}

/* Writes the difference between `value` and `*last`, with the sign in the lowest bit. */
static void put_change(u64 *last, u64 value)
{
	u64 change = value - *last;
	put(change << 1 ^ -(change >> 63));
	*last = value;
}

static void put_verbatim(const void *bytes, size_t count)
{
	make_room(count);
	memcpy(raw.block + raw.used, bytes, count);
	raw.used += count;
}

static void put_bytes(const void *bytes, size_t count)
{
	put(count);
	put_verbatim(bytes, count);
}

/* Opens the output without emptying it, so an earlier recording survives until start_raw. */
static void open_raw(const char *path)
{
	raw.path = path;
	struct stat found, output;
	raw.is_standard_output = !strcmp(path, "-") ||
		(stat(path, &found) == 0 && !S_ISCHR(found.st_mode) && fstat(STDOUT_FILENO, &output) == 0 &&
		 found.st_dev == output.st_dev && found.st_ino == output.st_ino);
	if (raw.is_standard_output) {
		if (isatty(STDOUT_FILENO) || (raw.descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) < 0)
			fail("standard output is closed or a terminal; redirect it, or give -o a file");
		return;
	}
	if (stat(path, &found) == 0 && S_ISREG(found.st_mode) && found.st_size > 0) {
		u8 first[sizeof raw_magic];
		FILE *old = fopen(path, "rb");
		if (!old || fread(first, sizeof first, 1, old) != 1 || memcmp(first, raw_magic, sizeof first))
			fail("%s is not a raw recording, so it won't be replaced; choose another -o", path);
		fclose(old);
	}
	int descriptor = open(path, O_WRONLY | O_CREAT, 0666);
	/* Move it above 2, so that it can't stand in for a standard stream that was closed. */
	if (descriptor < 0 || (raw.descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 3)) < 0)
		fail("cannot write %s: %s; give -o a file in a folder that exists and is writable", path,
		     strerror(errno));
	close(descriptor);
	/* This comes last, since closing any descriptor of a file ends the lock on it. */
	struct flock lock = {.l_type = F_WRLCK};
	if (fstat(raw.descriptor, &found) == 0 && S_ISREG(found.st_mode) && fcntl(raw.descriptor, F_SETLK, &lock) != 0 &&
	    (errno == EACCES || errno == EAGAIN) && fcntl(raw.descriptor, F_GETLK, &lock) == 0)
		fail("%s is being written by process %d; wait for it to end, or choose another -o", path, (int)lock.l_pid);
}

/* Removes the empty file that open_raw made, when the command could not be run. */
static void abandon_raw(void)
{
	struct stat found;
	if (!raw.is_standard_output && fstat(raw.descriptor, &found) == 0 && S_ISREG(found.st_mode) && found.st_size == 0)
		unlink(raw.path);
}

/* What the first entry says. */
static struct {
	u64 unix_time, time;
	u32 cookie;
} start;

static void start_raw(void)
{
	/* A pipe or a device can't be truncated (EINVAL), and has no need to be. */
	if (!raw.is_standard_output && ftruncate(raw.descriptor, 0) != 0 && errno != EINVAL)
		note("warning: cannot empty %s: %s", raw.path, strerror(errno));
	u8 header[sizeof raw_magic + 4];
	memcpy(header, raw_magic, sizeof raw_magic);
	store_little(header + sizeof raw_magic, RAW_VERSION);
	write_out(header, sizeof header);
	put(RAW_START);
	put(start.unix_time), put(start.time), put(start.cookie);
	flush_block();
}
