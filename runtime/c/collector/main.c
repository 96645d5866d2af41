
/* The command line, and running the command. */

static const char help[] =
	"Run a program that has trace points, and record its function calls\n\n"
	"Usage: trcollect [OPTIONS] [--] CMD [ARGS...]\n\n"
	"Options:\n"
	"  -o, --out FILE         The raw recording [default: trace.raw]\n"
	"                         With -, standard output; CMD's then goes to standard error\n"
	"  -f, --funcfile FILE    Enable the functions that this file lists\n"
	"  -e, --enable PATTERN   Enable the functions that match [default: ALL]\n"
	"  -x, --exclude PATTERN  But not those that match this\n"
	"      --drop             When the buffer is full, count events as lost and don't wait\n"
	"      --ring SIZE        Keep only the newest SIZE bytes, in memory, and write them at the end\n"
	"                         SIGUSR1 or trtools_snapshot() writes them to FILE.snap<k>\n"
	"  -v, --verbose          Say how many events took the fast path\n"
	"  -h, --help             Print help\n"
	"  -V, --version          Print version\n\n"
	"A pattern is ALL, a symbol, file.c:symbol, a glob or /regex/.\n\n"
	"Examples:\n"
	"  trcollect -e 'parse_*' ./prog input.txt     here\n"
	"  hist trace.raw                              on the machine that has trtools\n";

static const char *out = "trace.raw";
static u32 options = OPTION_NO_COUNTER;
static int segment, pool_segment, is_verbose;
static pid_t child;
static volatile sig_atomic_t wants_snapshot;

static u64 parse_ring(const char *text)
{
	static const char *const units[] = {"", "b", "", "k", "kb", "kib", "m", "mb", "mib", "g", "gb", "gib"};
	char *unit;
	double number = strtod(text, &unit);
	for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
		double bytes = number * (1 << i / 3 * 10);
		if (!strcasecmp(unit, units[i]) && bytes >= 1024 && bytes <= (double)((size_t)-1 / 2))
			return bytes;
	}
	note("--ring can't be `%s`: a ring takes at least 1K, and must fit in memory; write a size like 16M", text);
	exit(2);
}

static char **parse_arguments(int count, char **words)
{
	static const struct option names[] = {
		{"out", 1, 0, 'o'},  {"funcfile", 1, 0, 'f'}, {"enable", 1, 0, 'e'},  {"exclude", 1, 0, 'x'},
		{"drop", 0, 0, 'd'}, {"help", 0, 0, 'h'},     {"version", 0, 0, 'V'}, {"ring", 1, 0, 'r'},
		{"verbose", 0, 0, 'v'}, {0, 0, 0, 0},
	};
	char **exclusions = resize(0, count * sizeof *exclusions);
	int option, excluded = 0;
	while ((option = getopt_long(count, words, "+o:f:e:x:vhV", names, 0)) != -1 && option != '?')
		switch (option) {
		case 'o': out = optarg; break;
		case 'f': load_funcfile(optarg); break;
		case 'e': add_pattern(optarg, 0, 0, 0); break;
		case 'x': exclusions[excluded++] = optarg; break;
		case 'd': options |= OPTION_DROP; break;
		case 'r': ring.size = parse_ring(optarg); break;
		case 'v': is_verbose = 1; break;
		default: fputs(option == 'h' ? help : "trcollect " VERSION "\n", stdout), exit(0);
		}
	if (option == '?' || optind == count) {
		note("give [OPTIONS] CMD [ARGS...]; --help lists the options");
		exit(2);
	}
	for (int i = 0; i < excluded; i++)
		add_pattern(exclusions[i], 1, 0, 0);
	free(exclusions);
	return words + optind;
}

/* Writes the words that never change, or mends them after a program's stray write. */
static void write_header(void)
{
	shared->magic = MAGIC, shared->cookie = start.cookie, shared->layout = LAYOUT;
	shared->options = options, shared->cpus = lane_count;
	extension()->pool_segment = pool_segment, extension()->lane_buffers = lane_count ? LANE_BUFFERS : 0;
	extension()->anchor_slack = counter.slack, extension()->has_old_runtime = has_old_runtime;
}

/*
 * Where there are no robust futexes, as under qemu-user, a child process waits for our
 * death and then marks the recording as over.
 */
static void start_guard(void)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return;
	if (fork() != 0) {
		close(ends[0]);
		return;
	}
	setsid();
	shmdt(shared);
	for (int descriptor = 0; descriptor < 1024; descriptor++)
		if (descriptor != ends[0])
			close(descriptor);
	char nothing;
	if (read(ends[0], &nothing, 1) == 0 && (shared = shmat(segment, 0, 0)) != (void *)-1 &&
	    shared->cookie == start.cookie)
		STORE(shared->collector, 0);
	_exit(0);
}

/* Returns a segment that goes when its last user does; or 0. Only the pages that are touched take memory. */
static void *make_segment(size_t bytes, int *id)
{
	*id = shmget(IPC_PRIVATE, bytes, SHM_NORESERVE | 0600);
	void *memory = *id < 0 ? (void *)-1 : shmat(*id, 0, 0);
	int error = errno;
	if (*id >= 0)
		shmctl(*id, IPC_RMID, 0);
	errno = error;
	return memory == (void *)-1 ? 0 : memory;
}

/* Makes the recording with lanes, if it can. Their first pages lie as far apart as release 0.1.0 expects. */
static void open_with_lanes(void)
{
	u32 count = 1;
	for (long cpus = sysconf(_SC_NPROCESSORS_CONF); (long)count < cpus && count < MOST_LANES;)
		count *= 2;
	struct event *pool = make_segment(count * LANE_SLOTS * sizeof *pool, &pool_segment);
	if (pool && (shared = make_segment(sizeof *shared + count * sizeof(struct lane), &segment))) {
		lane_count = count, options |= OPTION_ANCHORED;
		open_lanes(pool);
	} else if (pool) {
		shmdt(pool);
	}
}

static void open_recording(void)
{
	if (can_trust_counter())
		open_with_lanes();
	if (!lane_count)
		counter.slack = 0;
	if (!shared && !(shared = make_segment(sizeof *shared, &segment)))
		fail("cannot make shared memory: %s; check `ipcs -l`, and that the kernel has CONFIG_SYSVIPC",
		     strerror(errno));
	start.cookie = (clock_now(CLOCK_REALTIME) * 0x9e3779b1 + getpid()) | 1;
	write_header();
	shared->collector = getpid();
	/* A robust futex: if this process is killed, the kernel clears that word, and no program waits. */
	static struct {
		void *next;
		long offset;
		void *pending;
	} head;
	static void *entry = &head;
	head.next = &entry;
	head.offset = (word)&shared->collector - (word)&entry;
	if (syscall(SYS_set_robust_list, &head, sizeof head) != 0)
		start_guard();
}

static void on_signal(int number, siginfo_t *about, void *context)
{
	(void)context;
	int saved = errno;
	/*
	 * Pass on only signals that the command did not get itself. The terminal signals
	 * both of us, except that a hang-up goes to the session's leader alone.
	 */
	int is_ours_alone = about->si_code <= 0 || (number == SIGHUP && getsid(0) == getpid());
	if (number == SIGUSR1 && ring.size)
		wants_snapshot = 1;
	else if (number != SIGCHLD && is_ours_alone && about->si_pid != child && child)
		kill(child, number);
	STORE(shared->doorbell, 0);
	errno = saved;
}

/* Starts the command with the signal state that we inherited, and then passes signals on to it. */
static void start_command(char **command)
{
	static const int caught[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
	sigset_t all, before;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
	char address[32];
	snprintf(address, sizeof address, "%d:%u", segment, start.cookie);
	int exec_error[2], error = 0;
	if (setenv(VARIABLE, address, 1) || pipe2(exec_error, O_CLOEXEC) || (child = fork()) < 0) {
		error = errno;
	} else if (child == 0) {
		signal(SIGCHLD, on_child);
		if (raw.is_standard_output)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		sigprocmask(SIG_SETMASK, &before, 0);
		execvp(*command, command);
		error = errno;
		_exit(write(exec_error[1], &error, sizeof error) < 0 ? 126 : 127);
	} else {
		close(exec_error[1]);
		if (read(exec_error[0], &error, sizeof error) != sizeof error)
			error = 0;
		close(exec_error[0]);
	}
	if (error) {
		abandon_raw();
		note("cannot run %s: %s%s", *command, strerror(error),
		     error == ENOENT ? "; a program in this folder is ./NAME" : "");
		exit(error == ENOENT ? 127 : 126);
	}
	struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
	for (size_t i = 0; i < sizeof caught / sizeof *caught; i++)
		sigaction(caught[i], &action, 0), sigdelset(&before, caught[i]);
	signal(SIGPIPE, SIG_IGN), signal(SIGXFSZ, SIG_IGN);
	sigprocmask(SIG_SETMASK, &before, 0);
}

/* Drains until the command ends, and returns its status. */
static int collect(void)
{
	enum { SLEEP = 20000000, FLUSH_PERIOD = 250000000 };
	int status = 0;
	for (u64 last_flush = clock_now(CLOCK_MONOTONIC);;) {
		STORE(shared->doorbell, ASLEEP);
		if (waitpid(child, &status, WNOHANG))
			break;
		/* This is the kernel's timespec, whatever the size of the C library's time_t. */
		long limit[2] = {0, SLEEP};
		if (wants_snapshot) {
			wants_snapshot = 0;
			drain(1);
			write_snapshot();
		}
		if (drain(0) < QUEUE_RECORDS / 4)
			syscall(SYS_futex, &shared->doorbell, FUTEX_WAIT, ASLEEP, limit, 0, 0);
		if (clock_now(CLOCK_MONOTONIC) - last_flush >= FLUSH_PERIOD) {
			last_flush = clock_now(CLOCK_MONOTONIC);
			write_header();
			end_threads(0);
			if (!ring.size)
				flush_block();
		}
	}
	child = 0;
	return status;
}

static void warn_of_counter(void)
{
	if (counter.failed_at)
		note("warning: the cycle counter stopped keeping time %.3f s into the recording, so times just "
		     "before that may be wrong; later events read CLOCK_MONOTONIC", (counter.failed_at - start.time) / 1e9);
	if (may_have_wrapped)
		note("warning: trcollect was held up while the cycle counter went round, which takes %.1f s, "
		     "so a pause as long as that may show a few events late", ticks_to_time(-1u) / 1e9);
}

static void finish(void)
{
	struct shmid_ds status;
	int in_use = shmctl(segment, IPC_STAT, &status) != 0 || status.shm_nattch > 1;
	is_damaged |= !LOAD(shared->collector);
	STORE(shared->collector, 0);
	drain(1);
	end_threads(!in_use);
	u64 now = clock_now(CLOCK_MONOTONIC);
	for (u32 i = 0; options & OPTION_DROP && i < THREAD_SLOTS; i++)
		put_drops(&shared->threads[i], now);
	if (ring.size) {
		keep_block();
		write_ring();
	}
	end_raw();

	if (is_damaged)
		note("warning: a program wrote over the recording's memory, and more events may be missing than are counted");
	else if (shared->mismatched)
		note("warning: process %u was not traced: another release of trtools built it; rebuild it",
		     shared->mismatched);
	warn_of_counter();
	if (in_use)
		note("warning: some traced processes are still running, and are untraced from here on");
	if (function_count)
		warn_of_patterns();
	else
		note("warning: nothing that ran had trace points. Build the program with "
		     "`make CC=\"trcc -f $PWD/ordfile CROSS-gcc\"`");
	if (is_verbose && !lane_count)
		note("there were no lanes, for want of shared memory or of a cycle counter that keeps time");
	if (is_verbose)
		note("%llu on the fast path, %llu as records in lanes, %llu through the queue", routes.by_hooks,
		     routes.in_lanes, routes.in_queue);
	if (ring.forgotten)
		note("%llu older events left the ring", ring.forgotten);
	note("%llu events, %llu lost; %llu bytes in %s", raw.events, raw.lost, raw.bytes, out);
}

int main(int count, char **words)
{
	char **command = parse_arguments(count, words);
	open_recording();
	open_raw(out);
	start.unix_time = clock_now(CLOCK_REALTIME), start.time = clock_now(CLOCK_MONOTONIC);
	start_command(command);
	start_raw();
	int status = collect();
	finish();
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) {
		/* A shell gives up its loop or script only if its child died of the signal. */
		signal(SIGINT, SIG_DFL);
		raise(SIGINT);
	}
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
