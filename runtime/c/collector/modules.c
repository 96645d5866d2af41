
/* Answering a module's introduction: numbering its enabled slots, and setting its bits. */

struct known_module {
	u8 *table, *answer, *mask;
	u32 table_bytes, mask_bytes, traits;
};

static struct known_module *modules;
static u32 module_count, function_count, slot_count;

/* A place in a table of names. Reading past the end gives zeros, and marks it damaged. */
struct cursor {
	const u8 *at, *end;
	int is_big_endian, is_damaged;
};

static u8 take_byte(struct cursor *from)
{
	from->is_damaged |= from->at == from->end;
	return from->is_damaged ? 0 : *from->at++;
}

static u32 take_word(struct cursor *from)
{
	u32 value = 0;
	for (int i = 0; i < 4; i++)
		value |= (u32)take_byte(from) << (from->is_big_endian ? 24 - 8 * i : 8 * i);
	return value;
}

static u32 take_varint(struct cursor *from)
{
	u32 value = 0, byte = 0x80;
	for (int shift = 0; byte & 0x80 && shift < 32; shift += 7)
		value |= ((byte = take_byte(from)) & 0x7f) << shift;
	return value;
}

static char *take_text(struct cursor *from)
{
	size_t length = take_varint(from);
	if (length > (size_t)(from->end - from->at))
		length = 0, from->is_damaged = 1;
	from->at += length;
	return copy_text(from->at - length, length);
}

/* Reads a function with its aliases and tail calls. Returns how many slots they have. */
static u32 number_function(struct known_module *module, struct cursor *from, const char *source,
			   u8 *slot, u32 slots_left)
{
	u32 ordinal = take_varint(from), slots = 1;
	take_varint(from), take_word(from);
	size_t match = 0;
	for (u8 kind = NAMES_ALIAS;; kind = take_byte(from)) {
		char *name = take_text(from);
		size_t later = kind == NAMES_ALIAS ? last_match(name, source) : 0;
		free(name);
		match = later > match ? later : match;
		slots += kind == NAMES_TAIL_CALL;
		if (from->at == from->end || from->is_damaged ||
		    (*from->at != NAMES_ALIAS && *from->at != NAMES_TAIL_CALL))
			break;
	}
	if ((from->is_damaged |= slots > slots_left || ordinal / 8 >= MASK_BYTES))
		return 0;
	function_count++;
	int chosen = is_chosen(match);
	for (u32 i = 0; i < slots; i++)
		store_little(slot + 4 * i, !chosen ? 0 : ++slot_count << KIND_BITS | (i ? TAIL - EXIT : ENTER));
	if (chosen) {
		u32 bytes = ordinal / 32 * 4 + 4;
		if (bytes > module->mask_bytes) {
			module->mask = resize(module->mask, bytes);
			memset(module->mask + module->mask_bytes, 0, bytes - module->mask_bytes);
			module->mask_bytes = bytes;
		}
		module->mask[ordinal / 8] |= 1 << ordinal % 8;
	}
	return slots;
}

static int number_slots(struct known_module *module)
{
	struct cursor table = {module->table, module->table + module->table_bytes, 0, 0};
	while (table.at < table.end) {
		const u8 *block = table.at;
		table.is_big_endian = *block != (NAMES_MAGIC & 0xff);
		u32 magic = take_word(&table);
		if (magic == 0)
			continue;
		u32 length = take_word(&table), slots = take_word(&table);
		module->traits |= take_word(&table);
		size_t header = table.at - block;
		if (table.is_damaged || magic != NAMES_MAGIC || length > (size_t)(table.end - block) ||
		    length < header || length % 4 || slots > (length - header) / 4)
			return 0;
		u8 *slot = module->answer + (table.at - module->table);
		struct cursor records = {table.at + 4 * slots, block + length, table.is_big_endian, 0};
		char *source = take_text(&records);
		u8 kind;
		while ((kind = take_byte(&records)) == NAMES_GLOBAL || kind == NAMES_LOCAL) {
			u32 used = number_function(module, &records, kind == NAMES_LOCAL ? source : "", slot, slots);
			slot += 4 * used, slots -= used;
		}
		free(source);
		if (records.is_damaged || kind != NAMES_END)
			return 0;
		table.at = records.end;
	}
	return 1;
}

static void put_path_at(u32 pid, u64 address)
{
	char line[PATH_MAX + 128];
	snprintf(line, sizeof line, "/proc/%u/maps", pid);
	const char *path = 0;
	FILE *maps = fopen(line, "r");
	for (u64 start, end; maps && !path && fgets(line, sizeof line, maps);)
		if (sscanf(line, "%llx-%llx", &start, &end) == 2 && start <= address && address < end)
			path = strchr(line, '/');
	put_bytes(path ? path : "", path ? strcspn(path, "\n") : 0);
	if (maps)
		fclose(maps);
}

/* Finds or adds the module with this table, so it is parsed once. Returns 0 if it is damaged. */
static struct known_module *module_for(const u8 *table, u32 bytes, u32 pid, u64 address)
{
	for (struct known_module *known = modules; known < modules + module_count; known++)
		if (known->table_bytes == bytes && !memcmp(known->table, table, bytes))
			return known;
	struct known_module module = {.table = (u8 *)copy_text(table, bytes), .table_bytes = bytes};
	module.answer = (u8 *)copy_text(module.table, bytes);
	if (!number_slots(&module)) {
		free(module.table), free(module.answer), free(module.mask);
		return 0;
	}
	size_t entry = raw.used;
	put(RAW_MODULE);
	put_path_at(pid, address);
	put_bytes(module.answer, bytes);
	keep_for_good(entry);
	modules = resize(modules, (module_count + 1) * sizeof *modules);
	modules[module_count] = module;
	return &modules[module_count++];
}

/* Returns whether the module is traced. */
static int answer(struct hello *hello, size_t size, const struct record *sender)
{
	u32 bytes = hello->table_bytes & ~3u;
	if (bytes > RAW_BLOCK_LIMIT / 2 || size < sizeof *hello + bytes + MASK_BYTES)
		return 0;
	u8 *table = (u8 *)(hello + 1);
	struct known_module *module = module_for(table, bytes, sender->pid, hello->address);
	if (!module)
		return 0;
	memcpy(table, module->answer, bytes);
	if (module->mask)
		memcpy(table + bytes, module->mask, module->mask_bytes);
	hello->mask_bytes = module->mask_bytes;
	hello->cautions = module->traits & NAMES_HIDES_CHILDREN ? CAUTION_HIDDEN_CHILDREN : 0;
	size_t entry = raw.used;
	put(RAW_HELLO);
	put(sender->image), put(sender->pid), put(module - modules);
	put_bytes(hello->name, strnlen((char *)hello->name, sizeof hello->name));
	keep_for_good(entry);
	return 1;
}
