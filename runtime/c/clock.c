
/* The time and the CPU's number, each from the cheapest source that really works. */

struct elf_header {
	u8 identity[16];
	u16 type, machine;
	u32 version;
	word entry, segments, sections;
	u32 flags;
	u16 size, segment_size, segment_count;
};

#if __SIZEOF_LONG__ == 8
struct elf_segment {
	u32 type, flags;
	word offset, address, rest[4];
};
struct elf_symbol {
	u32 name;
	u16 kind, section;
	word value, size;
};
#else
struct elf_segment {
	u32 type;
	word offset, address, rest[5];
};
struct elf_symbol {
	u32 name;
	word value, size;
	u16 kind, section;
};
#endif

static int is_same_text(const char *one, const char *other)
{
	while (*one && *one == *other)
		one++, other++;
	return *one == *other;
}

/* The address of a function of the vDSO, the library that the kernel maps; or 0. */
static word find_in_vdso(const char *name)
{
	enum { PT_LOAD = 1, PT_DYNAMIC = 2, DT_HASH = 4, DT_STRTAB = 5, DT_SYMTAB = 6 };
	word start = auxiliary_value(AT_SYSINFO_EHDR), bias = 0, hash = 0, names = 0, symbols = 0;
	const struct elf_header *header = (const void *)start;
	const word *entry = 0;
	for (u32 i = 0; start && i < header->segment_count; i++) {
		const struct elf_segment *segment = (const struct elf_segment *)(start + header->segments) + i;
		if (segment->type == PT_LOAD)
			bias = start + segment->offset - segment->address;
		else if (segment->type == PT_DYNAMIC)
			entry = (const word *)(start + segment->offset);
	}
	for (; entry && entry[0]; entry += 2) {
		if (entry[0] == DT_HASH)
			hash = bias + entry[1];
		else if (entry[0] == DT_STRTAB)
			names = bias + entry[1];
		else if (entry[0] == DT_SYMTAB)
			symbols = bias + entry[1];
	}
	u32 count = hash && names && symbols ? ((const u32 *)hash)[1] : 0;
	for (const struct elf_symbol *symbol = (const void *)symbols; count--; symbol++)
		if (symbol->section && is_same_text((const char *)names + symbol->name, name))
			return bias + symbol->value;
	return 0;
}

PER_MODULE int (*_trclock)(int, struct timespec *);

static void find_clock(void)
{
	_trclock = (int (*)(int, struct timespec *))find_in_vdso("__vdso_clock_gettime");
}

static u64 read_monotonic(void)
{
	struct timespec now = {0, 0};
	/* Some kernels' vDSO leaves it to the caller to fall back. */
	if (!_trclock || _trclock(CLOCK_MONOTONIC, &now) != 0)
		system_call(SYS_clock_gettime, CLOCK_MONOTONIC, (word)&now, 0, 0, 0);
	return (u64)(u32)now.seconds * 1000000000 + (u32)now.nanoseconds;
}

/*
 * Reads the CPU's number from the processor's register, which is quicker than getcpu. Each
 * value is trusted only after getcpu has once given the same number.
 */
static u32 current_cpu(int emulated)
{
	enum { UNKNOWN, PRESENT, ABSENT };
	static u8 cpu_register, confirmed[4096];
	if (PEEK(cpu_register) == UNKNOWN)
		cpu_register = !emulated && has_cpu_register() ? PRESENT : ABSENT;
	u32 value = PEEK(cpu_register) == PRESENT ? read_cpu_register() : -1U, cpu = 0;
	if (value < sizeof confirmed && PEEK(confirmed[value]))
		return value;
	system_call(SYS_getcpu, (word)&cpu, 0, 0, 0, 0);
	if (value < sizeof confirmed && value == cpu)
		confirmed[value] = 1;
	return cpu;
}
