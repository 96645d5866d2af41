
/* What tracex needs in order to tell the runtime's own sleeps and page faults from the program's. */

/* Says that a thread has been waiting for tracex since `began`. The result is for end_wait. */
OUT_OF_LINE static u32 begin_wait(struct process *process, u32 tid, u64 began)
{
	struct annex *annex = annex_of(process);
	if (!annex)
		return 0;
	u32 ticket = add_shared(&annex->waits_begun, 1);
	volatile struct wait *wait = &annex->waits[ticket % WAITS];
	wait->from = swap64_if_needed(began);
	wait->to = 0;
	wait->is_monotonic = !uses_counter(process->shared);
	STORE(wait->tid, swap_if_needed(tid));
	return ticket;
}

OUT_OF_LINE static void end_wait(struct process *process, u32 tid, u32 ticket)
{
	struct annex *annex = annex_of(process);
	if (annex && PEEK(annex->waits[ticket % WAITS].tid) == swap_if_needed(tid))
		annex->waits[ticket % WAITS].to = swap64_if_needed(exact_time(process->shared));
}

/* Says where the process has the recording. */
OUT_OF_LINE static void tell_addresses(struct process *process, u32 pid)
{
	struct annex *annex = annex_of(process);
	if (!IS_NATIVE_TO_TRACEX || !annex)
		return;
	volatile struct addresses *addresses = &annex->addresses[pid % ADDRESSES];
	addresses->starts[PART_FIRST] = (word)process->shared;
	addresses->starts[PART_DESK] = (word)process->desk.start;
	addresses->starts[PART_POOL] = (word)process->pool.start;
	addresses->starts[PART_FLIGHT] = (word)process->flight.start;
	addresses->starts[PART_ANNEX] = (word)annex;
	addresses->pid = pid;
}
