
/* Mapping a recording's segments, and unmapping them. */

#if HAS_DOOR
/*
 * Grows a mapping of one page, at `at` if that is given. It stays unlocked, even after
 * mlockall(MCL_FUTURE), which would count a new mapping against the limit and fill it.
 */
static long grow_unlocked(void *page, word bytes, void *at)
{
	system_call(SYS_munlock, (word)page, PAGE_BYTES, 0, 0, 0);
	return system_call(SYS_mremap, (word)page, PAGE_BYTES, bytes, MREMAP_MAYMOVE | (at ? MREMAP_FIXED : 0), (word)at);
}

/* The same for a page that was mapped only for this; `page` may be minus an error number. */
static long grow_new_page(long page, word bytes, void *at)
{
	long grown = as_address(page) ? grow_unlocked((void *)page, bytes, at) : page;
	if (as_address(page) && !as_address(grown))
		system_call(SYS_munmap, page, PAGE_BYTES, 0, 0, 0);
	return grown;
}
#endif

/* Maps one of the recording's parts. Returns its address, or minus the error number. */
static long map_part(const struct source *source, u32 part, u32 segment, word bytes, void *at)
{
#if HAS_DOOR
	if (source->has_files)
		return grow_new_page(map_file(PAGE_BYTES, PROT_READ_WRITE, MAP_SHARED, source->files[part]), bytes, at);
#endif
	(void)source, (void)part, (void)bytes;
	return attach_segment(segment, at);
}

/* Lets go of the first part, which has just been mapped to read its header. */
static void unmap_header(const struct source *source, struct shared *shared)
{
#if HAS_DOOR
	if (source->has_files) {
		system_call(SYS_munmap, (word)shared, sizeof *shared, 0, 0, 0);
		return;
	}
#endif
	(void)source;
	detach_segment(shared);
}

/* Threads may still be in hooks that use the memory, so it is replaced and not unmapped. */
static void replace_with_zeros(struct process *process, void *start, word bytes)
{
#if HAS_DOOR
	if (process->cautions & CAUTION_LOCKS_MEMORY) {
		grow_new_page((long)map_zeros(0, PAGE_BYTES), bytes, start);
		return;
	}
#endif
	(void)process;
	map_zeros(start, bytes);
}

static void clear_mapping(struct process *process, struct mapping *mapping)
{
	if (EXCHANGE(mapping->cookie, 0))
		replace_with_zeros(process, mapping->start, mapping->reserved);
}

static void clear_extension(struct process *process)
{
	clear_mapping(process, &process->pool);
	clear_mapping(process, &process->flight);
	clear_mapping(process, &process->annex);
	clear_mapping(process, &process->desk);
}

static word first_part_bytes(u32 cpus, int is_compact)
{
	return sizeof(struct shared) + cpus * lane_stride(is_compact);
}

static word mapped_bytes(struct process *process)
{
	return process->shared_bytes ? process->shared_bytes : first_part_bytes(process->cpus, 0);
}

static int map_segment(struct mapping *mapping, const struct source *source, u32 part, u32 segment, u64 bytes)
{
	void *at = bytes <= mapping->reserved ? mapping->start : 0;
	char *start = bytes != (word)bytes ? 0 : as_address(map_part(source, part, segment, bytes, at));
	if (!start)
		return 0;
	system_call(SYS_madvise, (word)start, bytes, MADV_DONTDUMP, 0, 0);
	mapping->reserved = start == mapping->start ? mapping->reserved : bytes;
	mapping->start = start;
	mapping->bytes = bytes;
	STORE(mapping->cookie, source->cookie);
	return 1;
}

/* Maps the pool, if there is one and the process can use it. Returns 0 if there is no room. */
static int map_pool(struct process *process, const struct source *source)
{
	struct extension *extension = extension_of(process->shared);
	u32 buffers = extension->lane_buffers;
	if (!buffers || !process->rseq_offset)
		return 1;
	process->lane_bytes = (word)buffers * BUFFER_BYTES;
	return map_segment(&process->pool, source, PART_POOL, extension->pool_segment, process->cpus * process->lane_bytes);
}

/*
 * Maps the segments that the recording's extension names, over any earlier ones. Without the
 * pool, the queue serves. Returns 0 if there is no room even for the desk and the annex.
 */
static int map_extension(struct process *process, const struct source *source)
{
	struct extension *extension = extension_of(process->shared);
	process->has_extension = swap_if_needed(extension->revision) == REVISION;
	process->only_pid = process->has_extension ? swap_if_needed(extension->only_pid) : 0;
	u32 spill_records = process->has_extension ? swap_if_needed(extension->spill_records) : 0;
	process->never_waits = spill_records != 0;
	if (!process->has_extension) {
		if (has_option(process->shared, OPTION_ANCHORED))
			map_pool(process, source);
		return 1;
	}
	if (!map_segment(&process->desk, source, PART_DESK, swap_if_needed(extension->desk_segment), sizeof(struct desk)))
		return 0;
	u32 annex_segment = swap_if_needed(extension->annex_segment);
	if (annex_segment && !map_segment(&process->annex, source, PART_ANNEX, annex_segment - 1, sizeof(struct annex)))
		return 0;
	int is_mapped = 1;
	if (spill_records) {
		process->spill_records = spill_records;
		is_mapped = map_segment(&process->flight, source, PART_FLIGHT, swap_if_needed(extension->flight_segment),
					sizeof(struct flight) + (u64)spill_records * sizeof(struct record));
	}
	if (!is_mapped || (IS_NATIVE_TO_TRACEX && !map_pool(process, source)))
		note_trouble(process, TROUBLE_NO_POOL);
	return 1;
}

/*
 * Maps the first part for good. `*header` is where it is mapped for now, and is cleared if it stays
 * there. Threads may still be in hooks that use an earlier recording, so if this one has the same
 * shape it is mapped over that.
 */
static int map_first_part(struct process *process, const struct source *source, struct shared **header)
{
	u32 cpus = swap_if_needed((*header)->cpus), is_compact = swap_if_needed((*header)->layout) == COMPACT;
	word bytes = first_part_bytes(cpus, is_compact);
	struct shared *shared = process->shared && mapped_bytes(process) == bytes ? process->shared : 0;
	if (!shared && process->cookie)
		replace_with_zeros(process, process->shared, mapped_bytes(process));
	if (shared || source->has_files) {
		shared = as_address(map_part(source, PART_FIRST, source->segment, bytes, shared));
	} else {
		shared = *header;
		*header = 0;
	}
	if (!shared)
		return 0;
	system_call(SYS_madvise, (word)shared, bytes, MADV_DONTDUMP, 0, 0);
	process->shared = shared;
	process->shared_bytes = bytes;
	process->is_compact = is_compact;
	process->cpus = cpus;
	return 1;
}

static void unmap_recording(struct process *process)
{
	if (process->cookie)
		replace_with_zeros(process, process->shared, mapped_bytes(process));
	clear_extension(process);
	process->cookie = process->extended_cookie = 0;
}
