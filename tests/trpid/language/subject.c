/* Calls whose arguments the language's tests read. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct order {
	char code[4];
	short count;
	const char *name;
	struct order *next;
};

int place(struct order *order) { return -order->count; }
void text(const char *bytes) { (void)bytes; }
void item(long number) { (void)number; }
void leaf(void) {}
void branch(void) { leaf(); getppid(); }

static void *work(void *number)
{
	item((long)number);
	return NULL;
}

int main(void)
{
	struct order tea = { "TEA", 3, "green tea", NULL };
	struct order milk = { { 'M', 'I', 'L', 'K' }, 0x41, "oat milk", &tea };
	place(&milk);

	/* A string that ends with its page, and then one that runs off it. */
	char *end = (char *)mmap(NULL, 8192, PROT_READ | PROT_WRITE,
	    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
	munmap(end, 4096);
	text(memcpy(end - 5, "edge", 5));
	text(memcpy(end - 5, "edge!", 5));

	branch();
	for (long number = 1; number <= 100; number++) {
		pthread_t thread;
		pthread_create(&thread, NULL, work, (void *)number);
		pthread_join(thread, NULL);
	}
	return 0;
}
