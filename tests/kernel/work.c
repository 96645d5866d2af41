/* What the guest runs: `work WHAT NUMBER`. Each kind of work checks itself. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static void move_to(int cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
}

static void reap(pid_t child, int expected)
{
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == expected);
}

/* Nothing else in the guest makes this call. */
static void rare(long count)
{
	while (count--)
		CHECK(syscall(SYS_sched_get_priority_min, SCHED_FIFO) == 1);
}

static void *rare_on_both_cpus(void *count)
{
	enum { MOVES = 10 };
	for (int move = 0; move < MOVES; move++) {
		move_to(move % 2);
		rare(((long)count + move) / MOVES);
	}
	printf("task %d made %ld\n", gettid(), (long)count);
	fflush(stdout);
	return NULL;
}

/* A process, its thread and its child each make a different number. */
static void family(long count)
{
	pid_t child = fork();
	if (!child) {
		rare_on_both_cpus((void *)(count + 1));
		_exit(0);
	}
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, rare_on_both_cpus, (void *)(count + 2)) == 0);
	rare_on_both_cpus((void *)count);
	CHECK(pthread_join(thread, NULL) == 0);
	reap(child, 0);
}

/* Bytes go back and forth `count` times, with one read a byte. */
static void volley(long count)
{
	int there[2], back[2];
	CHECK(pipe(there) == 0 && pipe(back) == 0);
	pid_t child = fork();
	CHECK(child >= 0);
	for (long round = 0; round < count; round++) {
		char byte = round;
		if (child)
			CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
		else
			CHECK(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
		CHECK(byte == (char)round);
	}
	if (!child)
		_exit(0);
	reap(child, 0);
	for (int end = 0; end < 2; end++)
		CHECK(close(there[end]) == 0 && close(back[end]) == 0);
}

static volatile sig_atomic_t caught;

static void catch(int signal)
{
	caught += signal == SIGUSR1;
}

static void load(long seconds)
{
	enum { WORKERS = 4 };
	pid_t workers[WORKERS];
	signal(SIGUSR1, catch);
	for (int worker = 0; worker < WORKERS; worker++) {
		if ((workers[worker] = fork()))
			continue;
		int rounds = 0;
		for (time_t end = time(NULL) + seconds; time(NULL) <= end; rounds++) {
			volley(20);
			CHECK(raise(SIGUSR1) == 0 && caught == rounds + 1);
			pid_t victim = fork();
			CHECK(victim >= 0);
			while (!victim)
				pause();
			CHECK(kill(victim, SIGTERM) == 0);
			reap(victim, SIGTERM);
		}
		printf("%d rounds\n", rounds);
		exit(0);
	}
	for (int worker = 0; worker < WORKERS; worker++)
		reap(workers[worker], 0);
}

static void *run_again(void *unused)
{
	execl("./work", "work", "rare", "7", NULL);
	return unused;
}

static void exec_from_thread(long unused)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, run_again, (void *)unused) == 0);
	pthread_join(thread, NULL);
	exit(1);
}

static long nmis_so_far(void)
{
	char line[256];
	long count = -1;
	FILE *interrupts = fopen("/proc/interrupts", "r");
	CHECK(interrupts);
	while (fgets(line, sizeof line, interrupts))
		sscanf(line, " NMI: %ld", &count);
	fclose(interrupts);
	CHECK(count >= 0);
	return count;
}

/* Asks the host for NMIs, one at a time, and stays in the kernel until each has come. */
static void await_nmis(long count)
{
	FILE *console = fopen("/dev/console", "w");
	CHECK(console);
	for (long so_far = nmis_so_far(), end = so_far + count; so_far < end; so_far++) {
		fprintf(console, "wanted: NMI %ld.\n", so_far);
		fflush(console);
		while (nmis_so_far() == so_far)
			;
	}
}

static void become_user(long uid, char **command)
{
	CHECK(setuid(uid) == 0);
	CHECK(execvp(command[0], command) == 0);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long);
	} kinds[] = {
		{"rare", rare}, {"family", family}, {"volley", volley},
		{"load", load}, {"exec", exec_from_thread}, {"nmis", await_nmis},
	};
	CHECK(argc >= 3);
	if (!strcmp(argv[1], "as"))
		become_user(atol(argv[2]), argv + 3);
	for (size_t index = 0; index < sizeof kinds / sizeof *kinds; index++)
		if (!strcmp(argv[1], kinds[index].name)) {
			kinds[index].run(atol(argv[2]));
			return 0;
		}
	return 2;
}
