/*
 * A key-value server with a rare stall: nearly every request takes under a
 * microsecond, and a few take milliseconds. Its client is a thread of its own.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <trtools.h>
#include <unistd.h>

enum { REQUESTS = 150000, BATCH = 100 };

struct entry {
    struct entry *next;
    unsigned long key, hits;
};

static struct entry **buckets;
static size_t bucket_count, entry_count;

static struct entry **bucket_of(unsigned long key)
{
    return &buckets[(key * 0x9e3779b97f4a7c15 >> 32) % bucket_count];
}

static void link_entry(struct entry *entry)
{
    struct entry **bucket = bucket_of(entry->key);
    entry->next = *bucket;
    *bucket = entry;
}

static void grow_table(void)
{
    struct entry **old = buckets;
    size_t old_count = bucket_count;
    bucket_count = old_count ? 4 * old_count : 1024;
    if (!(buckets = calloc(bucket_count, sizeof *buckets)))
        abort();
    for (size_t i = 0; i < old_count; i++)
        for (struct entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(entry);
        }
    free(old);
}

static struct entry *find(unsigned long key)
{
    struct entry *entry = *bucket_of(key);
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

static struct entry *insert(unsigned long key)
{
    struct entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        abort();
    if (++entry_count > 2 * bucket_count)
        grow_table();
    entry->key = key;
    link_entry(entry);
    return entry;
}

static unsigned long handle_request(unsigned long key)
{
    struct entry *entry = find(key);
    return ++(entry ? entry : insert(key))->hits;
}

static void *client(void *socket)
{
    int server = *(int *)socket;
    unsigned long keys[BATCH];
    for (int sent = 0; sent < REQUESTS; sent += BATCH) {
        for (int i = 0; i < BATCH; i++)
            keys[i] = random();
        if (write(server, keys, sizeof keys) < 0 || read(server, keys, sizeof keys) < 0)
            abort();
    }
    close(server);
    return NULL;
}

int main(void)
{
    int ends[2];
    pthread_t thread;
    unsigned long batch[BATCH];

    /* Start-up is of no interest. */
    trtools_pause();
    grow_table();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) || pthread_create(&thread, NULL, client, &ends[1]))
        return 1;
    trtools_resume();

    while (read(ends[0], batch, sizeof batch) > 0) {
        for (int i = 0; i < BATCH; i++)
            batch[i] = handle_request(batch[i]);
        if (write(ends[0], batch, sizeof batch) < 0)
            return 1;
    }
    printf("served %d requests, %zu keys\n", REQUESTS, entry_count);
    return pthread_join(thread, NULL);
}
