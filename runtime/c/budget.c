
/* Turning off the functions that tracex --budget has listed. */

/* Whether an entry is about this module. Another process may have scribbled on it, and must not crash this one. */
static int is_own_entry(const struct offentry *entry, u32 ordinal)
{
	const volatile u32 *table = (const u32 *)(word)_trmodule.table;
	u32 table_bytes = _trmodule.table_end - _trmodule.table, slot = IS_AGENT ? 4 * ordinal : PEEK(entry->slot);
	return (IS_AGENT || entry->table_bytes == table_bytes) && ordinal / 8 < _trmodule.mask_bytes &&
	       slot % 4 == 0 && slot / 4 < table_bytes / 4 && table[slot / 4] == entry->word;
}

/* Clears the bits of this module's functions that the list has gained. */
OUT_OF_LINE static void turn_off_listed(struct offlist *list)
{
	u32 count = LOAD(list->count);
	for (u32 i = PEEK(_trlisted); i < count && i < OFF_ENTRIES; i++) {
		u32 ordinal = PEEK(list->entries[i].ordinal);
		if (is_own_entry(&list->entries[i], ordinal))
			__atomic_fetch_and(&_trmask[ordinal / 32], ~(1U << ordinal % 32), __ATOMIC_RELAXED);
	}
	STORE(_trlisted, count);
}

static void obey_budget(struct process *process)
{
	struct annex *annex = annex_of(process);
	/* tracex lists nothing for a program of the other byte order, so none is swapped. */
	if (!IS_BIG_ENDIAN && annex && PEEK(annex->off_list.count) != PEEK(_trlisted))
		turn_off_listed(&annex->off_list);
}
