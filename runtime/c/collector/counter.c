
/*
 * Whether the cycle counter can be trusted, and its rate. A hook's stamp counts from an anchor on its
 * own CPU, so the CPUs' counters may differ. But they must all keep one rate, asleep or busy.
 */

enum { MOST_LANES = 64, RATE_PLACES = 24 };

/* EPOCH_TICKS is the most ticks that lie between an anchor and its events. */
#if defined(__x86_64__)
#define EPOCH_TICKS 0xffffffffu
#define COUNTER_WRAPS 0
static u32 read_counter(void)
{
	u32 low;
	__asm__ volatile("rdtsc" : "=a"(low) : : "rdx", "memory");
	return low;
}
#elif defined(__mips__)
#define EPOCH_TICKS ((1u << SHORT_EPOCH_SHIFT) - 1)
#define COUNTER_WRAPS 1
/* rdhwr $3, $2. Linux emulates it on processors that lack it. */
__attribute__((noinline, nomips16, nomicromips)) static u32 read_counter(void)
{
	register u32 count __asm__("$3");
	__asm__ volatile(".word 0x7c03103b" : "=r"(count) : : "memory");
	return count;
}
#else
#define EPOCH_TICKS 0
#define COUNTER_WRAPS 0
#define read_counter() 0u
#endif

/* The two clocks at one moment. The count is uncertain by half of `spread`. */
struct reading {
	u64 time;
	u32 count, spread;
	int cpu;
};

static struct {
	u64 ticks, nanoseconds; /* The sums of the intervals that have been measured. */
	u64 rate; /* Nanoseconds a tick, with RATE_PLACES binary places. */
	u32 slack; /* The extension's anchor_slack; 0 if the counter is not trusted. */
	u64 failed_at; /* When it was caught out during the recording; or 0. */
	struct reading latest[MOST_LANES];
} counter;

static u64 ticks_to_time(u32 ticks)
{
	return ticks * counter.rate >> RATE_PLACES;
}

/* The closest of several readings. */
static struct reading read_clocks(void)
{
	struct reading best = {0, 0, -1u, 0};
	for (int tries = 0; tries < 8 && best.spread >= counter.slack; tries++) {
		int cpu = sched_getcpu();
		u32 before = read_counter();
		u64 time = clock_now(CLOCK_MONOTONIC);
		u32 spread = read_counter() - before;
		if (spread < best.spread && cpu >= 0 && cpu == sched_getcpu())
			best = (struct reading){time, before + spread / 2, spread, cpu};
	}
	return best;
}

static void add_interval(u32 ticks, u64 nanoseconds)
{
	counter.ticks += ticks, counter.nanoseconds += nanoseconds;
	counter.rate = (counter.nanoseconds << RATE_PLACES) / (counter.ticks ? counter.ticks : 1);
	/* Old intervals fade, since the system may be steering its clock. */
	while (counter.nanoseconds >> 32)
		counter.ticks /= 2, counter.nanoseconds /= 2;
}

/* Whether the counter has kept to the clock since the previous reading on this CPU. */
static int keeps_time(void)
{
	struct reading now = read_clocks();
	if (now.spread >= counter.slack || now.cpu >= MOST_LANES)
		return 1;
	struct reading before = counter.latest[now.cpu];
	counter.latest[now.cpu] = now;
	u64 passed = now.time - before.time, counted = ticks_to_time(now.count - before.count);
	if (!before.time || passed > ticks_to_time(1u << 31))
		return 1;
	if ((counted > passed ? counted - passed : passed - counted) > passed / 100 + 2 * ticks_to_time(counter.slack))
		return 0;
	add_interval(now.count - before.count, passed);
	return 1;
}

static int move_to(int cpu)
{
	cpu_set_t only;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	return sched_setaffinity(0, sizeof only, &only) == 0;
}

/* Measures the rate while busy, and then checks it on each of these CPUs across a sleep. */
static int measure_counter(const cpu_set_t *cpus)
{
	enum { MILLISECOND = 1000000 };
	struct reading first = read_clocks(), last;
	if (!move_to(first.cpu))
		return 0;
	first = read_clocks();
	do
		last = read_clocks();
	while (last.count != first.count && last.time - first.time < 20 * MILLISECOND &&
	       (last.time - first.time < MILLISECOND || (last.count - first.count) / 1000 < last.spread));
	add_interval(last.count - first.count, last.time - first.time);
	/* Under qemu-user it stands still. One that ticks less than once a microsecond is too coarse. */
	if (last.count == first.count || !counter.rate || ticks_to_time(1) > 1000 || last.spread > EPOCH_TICKS / 64)
		return 0;
	counter.slack = 4 * last.spread + (1000ULL << RATE_PLACES) / counter.rate;
	for (int round = 0; round < 2; round++) {
		if (round)
			nanosleep(&(struct timespec){.tv_nsec = 2 * MILLISECOND}, 0);
		for (int cpu = 0; cpu < MOST_LANES; cpu++)
			if (CPU_ISSET(cpu, cpus) && move_to(cpu) && !keeps_time())
				return 0;
	}
	return 1;
}

/* A child does the measuring, since the command must not inherit its moves, and the kernel may forbid the counter. */
static int can_trust_counter(void)
{
	int ends[2];
	if (pipe(ends) != 0)
		return 0;
	pid_t child = fork();
	if (child == 0) {
		cpu_set_t cpus;
		signal(SIGILL, _exit), signal(SIGSEGV, _exit);
		int is_sound = sched_getaffinity(0, sizeof cpus, &cpus) == 0 && measure_counter(&cpus);
		_exit(is_sound && write(ends[1], &counter, sizeof counter) < 0);
	}
	close(ends[1]);
	if (read(ends[0], &counter, sizeof counter) != sizeof counter)
		counter.slack = 0;
	close(ends[0]);
	if (child > 0)
		waitpid(child, 0, 0);
	return counter.slack != 0;
}

/* If the counter has failed, every event from now on is a record, with a time from the clock. */
static void check_counter(u64 now)
{
	enum { PERIOD = 5000000 };
	static u64 checked;
	if (!counter.slack || now - checked < PERIOD)
		return;
	checked = now;
	if (!keeps_time()) {
		counter.failed_at = now;
		STORE(extension()->anchor_slack, counter.slack = 0);
	}
}
