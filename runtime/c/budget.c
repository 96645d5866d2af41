
/* Turning off the functions that tracex --budget has listed. */

/* Clears the bits of this module's functions that the list has gained. */
OUT_OF_LINE static void turn_off_listed(struct offlist *list)
{
	u32 count = LOAD(list->count), table_bytes = __stop_trtools_names - __start_trtools_names;
	for (u32 i = PEEK(_trlisted); i < count && i < OFF_ENTRIES; i++) {
		struct offentry *entry = &list->entries[i];
		u32 slot = PEEK(entry->slot), ordinal = PEEK(entry->ordinal);
		/* Another process may have scribbled on the list, and must not crash this one. */
		if (entry->table_bytes == table_bytes && slot % 4 == 0 && slot / 4 < table_bytes / 4 &&
		    ordinal / 8 < MASK_BYTES && ((volatile u32 *)__start_trtools_names)[slot / 4] == entry->word)
			__atomic_fetch_and(&_trmask[ordinal / 32], ~(1U << ordinal % 32), __ATOMIC_RELAXED);
	}
	STORE(_trlisted, count);
}

static void obey_budget(struct process *process)
{
	struct offlist *list = (struct offlist *)process->off_list.start;
	/* tracex lists nothing for a program of the other byte order, so none is swapped. */
	if (!IS_BIG_ENDIAN && PEEK(process->off_list.cookie) && PEEK(list->count) != PEEK(_trlisted))
		turn_off_listed(list);
}
