
/* What tracex needs in order to tell the runtime's own sleeps and page faults from the program's. */

/* Says that a thread has been waiting for tracex since `began`. The result is for end_wait. */
OUT_OF_LINE static u32 begin_wait(struct process *process, u32 tid, u64 began)
{
	struct desk *desk = desk_of(process);
	if (!desk)
		return 0;
	u32 ticket = add_shared(&desk->waits_begun, 1);
	volatile struct wait *wait = &desk->waits[ticket % WAITS];
	wait->from = swap64_if_needed(began);
	wait->to = 0;
	wait->is_monotonic = !uses_counter(process->shared);
	STORE(wait->tid, swap_if_needed(tid));
	return ticket;
}

OUT_OF_LINE static void end_wait(struct process *process, u32 tid, u32 ticket)
{
	struct desk *desk = desk_of(process);
	if (desk && PEEK(desk->waits[ticket % WAITS].tid) == swap_if_needed(tid))
		desk->waits[ticket % WAITS].to = swap64_if_needed(exact_time(process->shared));
}

/* Says where the process has the recording. */
OUT_OF_LINE static void tell_addresses(struct process *process, u32 pid)
{
	struct desk *desk = desk_of(process);
	if (!HAS_LANES || !desk)
		return;
	volatile struct addresses *addresses = &desk->addresses[pid % ADDRESSES];
	addresses->starts[PART_FIRST] = (word)process->shared;
	addresses->starts[PART_DESK] = (word)desk;
	addresses->starts[PART_POOL] = (word)process->pool.start;
	addresses->starts[PART_FLIGHT] = (word)process->flight.start;
	addresses->starts[PART_OFF_LIST] = (word)process->off_list.start;
	addresses->pid = pid;
}
