
/* The door: a socket at which tracex hands out the recording as files, and hears of troubles. */

/* Where a recording is to be mapped from. */
struct source {
	u32 segment, cookie, door, network;
	int has_files;
	int files[PARTS];
};

#if HAS_DOOR
enum {
	AF_UNIX = 1,
	SOCK_SEQPACKET = 5,
	SOCK_NONBLOCK = 04000,
	SOCK_CLOEXEC = 02000000,
	SOL_SOCKET = 1,
	SO_NETNS_COOKIE = 71,
	MSG_NOSIGNAL = 0x4000,
	MSG_CMSG_CLOEXEC = 0x40000000,
	ECONNREFUSED = 111,
};

struct bytes {
	void *start;
	word size;
};

/* The kernel's struct msghdr. */
struct letter {
	word address, address_size;
	struct bytes *pieces;
	word piece_count;
	struct bytes control;
	word flags;
};

static void close_file(int file)
{
	system_call(SYS_close, file, 0, 0, 0, 0);
}

static long connect_to(int socket, u32 door)
{
	struct {
		u16 family;
		volatile char name[1 + sizeof DOOR_PREFIX + 8];
	} address;
	u32 length = 0;
	address.family = AF_UNIX;
	address.name[length++] = 0;
	for (const char *prefix = DOOR_PREFIX; *prefix; prefix++)
		address.name[length++] = *prefix;
	for (int shift = 28; shift >= 0; shift -= 4)
		address.name[length++] = "0123456789abcdef"[door >> shift & 15];
	return system_call(SYS_connect, socket, (word)&address, sizeof address.family + length, 0, 0);
}

static int is_in_other_network(int socket, u32 network)
{
	u64 cookie = 0;
	u32 size = sizeof cookie;
	system_call(SYS_getsockopt, socket, SOL_SOCKET, SO_NETNS_COOKIE, (word)&cookie, (word)&size);
	return network && (u32)cookie != network;
}

/* Returns a socket on which the plea has been sent, or -1. */
OUT_OF_LINE static int knock(const struct source *source, u32 plea)
{
	enum { TRIES = 250, PAUSE = 2000000 };
	word type = SOCK_SEQPACKET | SOCK_CLOEXEC | (plea == LET_ME_IN ? 0 : SOCK_NONBLOCK);
	int socket = source->door ? system_call(SYS_socket, AF_UNIX, type, 0, 0, 0) : -1;
	if (socket < 0)
		return -1;
	long result = connect_to(socket, source->door);
	/* In a new network namespace, there is no door until tracex has noticed the namespace. */
	if (result == -ECONNREFUSED && plea == LET_ME_IN && is_in_other_network(socket, source->network)) {
		for (int tries = 0; result == -ECONNREFUSED && tries < TRIES; tries++) {
			nap(PAUSE);
			result = connect_to(socket, source->door);
		}
	}
	struct knock words = {source->cookie, plea};
	struct letter letter = {0, 0, &(struct bytes){&words, sizeof words}, 1, {0, 0}, 0};
	if (result == 0 && system_call(SYS_sendmsg, socket, (word)&letter, MSG_NOSIGNAL, 0, 0) > 0)
		return socket;
	close_file(socket);
	return -1;
}

static void complain(const struct source *source, u32 trouble)
{
	int socket = knock(source, trouble);
	if (socket >= 0)
		close_file(socket);
}

/* Asks for the recording's files, and returns whether they came. */
OUT_OF_LINE static int fetch_files(struct source *source)
{
	struct {
		word size;
		int level, type, files[PARTS];
	} control;
	enum { HEADER = __builtin_offsetof(__typeof__(control), files) };
	int socket = knock(source, LET_ME_IN);
	if (socket < 0)
		return 0;
	control.size = HEADER;
	struct letter letter = {0, 0, &(struct bytes){&(u8){0}, 1}, 1, {&control, sizeof control}, 0};
	long received;
	do
		received = system_call(SYS_recvmsg, socket, (word)&letter, MSG_CMSG_CLOEXEC, 0, 0);
	while (received == -EINTR);
	close_file(socket);
	if (received <= 0)
		return 0;
	word count = (control.size - HEADER) / sizeof(int);
	if (count == PARTS) {
		copy_words(source->files, control.files, sizeof control.files);
		return source->has_files = 1;
	}
	/* Too few descriptors were free. */
	while (count--)
		close_file(control.files[count]);
	complain(source, TROUBLE_NO_FILES);
	return 0;
}

static void close_files(struct source *source)
{
	for (u32 part = 0; source->has_files && part < PARTS; part++)
		close_file(source->files[part]);
	source->has_files = 0;
}
#else
#define complain(source, trouble) ((void)(source))
#define fetch_files(source) 0
#define close_files(source) ((void)(source))
#endif
