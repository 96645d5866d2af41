
/* Which functions are enabled. Patterns are written as for tracex, but match mangled names only. */

struct pattern {
	char *text, *file, *name;
	const char *funcfile; /* 0 if the pattern came from the command line. */
	int line, excludes, is_regex, has_matched;
	regex_t regex;
};

static struct pattern **patterns;
static size_t pattern_count;
static int has_inclusion;

static char *copy_text(const void *text, size_t length)
{
	char *copy = memcpy(resize(0, length + 1), text, length);
	copy[length] = 0;
	return copy;
}

static char *trim(char *text)
{
	while (isspace((u8)*text))
		text++;
	for (char *end = strchr(text, 0); end > text && isspace((u8)end[-1]);)
		*--end = 0;
	return text;
}

static void note_pattern(const struct pattern *pattern, const char *level, const char *what)
{
	if (pattern->funcfile)
		note("%s%s:%d: `%.200s` %s", level, pattern->funcfile, pattern->line, pattern->text, what);
	else
		note("%s`%.200s` %s", level, pattern->text, what);
}

static void add_pattern(const char *written, int excludes, const char *funcfile, int line)
{
	char *text = trim(copy_text(written, strlen(written)));
	if (*text == '!')
		excludes = 1, text = trim(text + 1);
	struct pattern *pattern = resize(0, sizeof *pattern);
	*pattern = (struct pattern){.text = text, .funcfile = funcfile, .line = line, .excludes = excludes};
	char *name = copy_text(text, strlen(text)), *colon = strchr(name, ':');
	if (colon && colon[1] != ':' && !(*name == '/' && strchr(name, 0)[-1] == '/')) {
		*colon = 0;
		pattern->file = trim(name), name = trim(colon + 1);
	}
	pattern->name = name;
	int is_sound = *name && !(pattern->file && !*pattern->file);
	if ((pattern->is_regex = *name == '/')) {
		char *last = strchr(name, 0) - 1;
		is_sound &= last > name && *last == '/';
		*last = 0;
		is_sound = is_sound && regcomp(&pattern->regex, name + 1, REG_EXTENDED | REG_NOSUB) == 0;
	}
	if (!is_sound) {
		note_pattern(pattern, "", "is no pattern; write ALL, a name, file.c:name, a glob or /regex/");
		exit(1);
	}
	patterns = resize(patterns, (pattern_count + 1) * sizeof *patterns);
	patterns[pattern_count++] = pattern;
	has_inclusion |= !excludes;
}

static void load_funcfile(const char *path)
{
	static const char advice[] = "a funcfile has one pattern a line, such as ALL or a function's name";
	FILE *file = fopen(path, "r");
	if (!file)
		fail("cannot read %s: %s; %s", path, strerror(errno), advice);
	size_t before = pattern_count, length = 0;
	char text[1 << 16];
	for (int line = 1, last = 0, byte = 0; byte != EOF; last = byte) {
		byte = getc(file);
		if (byte == 0 || length + 1 == sizeof text)
			fail("%s:%d: this is not UTF-8 text in lines; %s", path, line, advice);
		if (byte != EOF && byte != '\n' && byte != '\r') {
			text[length++] = byte;
			continue;
		}
		text[length] = 0, length = 0;
		char *start = strncmp(text, "\xef\xbb\xbf", 3) ? text : text + 3;
		for (char *hash = start; (hash = strchr(hash, '#')); hash++)
			if (hash == start || isspace((u8)hash[-1]))
				*hash = 0;
		if (*trim(start))
			add_pattern(start, 0, path, line);
		line += !(byte == '\n' && last == '\r');
	}
	if (ferror(file))
		fail("cannot read %s: %s; %s", path, strerror(errno), advice);
	if (pattern_count == before)
		fail("%s is empty; %s", path, advice);
	fclose(file);
}

static int covers_file(const char *glob, const char *path)
{
	for (; path && *path; path = strchr(path, '/') ? strchr(path, '/') + 1 : 0)
		if (fnmatch(glob, path, FNM_PATHNAME) == 0)
			return 1;
	return 0;
}

static int covers_name(struct pattern *pattern, const char *name)
{
	if (pattern->is_regex)
		return regexec(&pattern->regex, name, 0, 0, 0) == 0;
	return !strcmp(pattern->name, "ALL") || fnmatch(pattern->name, name, 0) == 0;
}

/* One more than the index of the last pattern that matches; 0 if none does. */
static size_t last_match(char *name, const char *source)
{
	size_t found = 0;
	char *clone_suffix = *name ? strchr(name + 1, '.') : 0;
	for (size_t i = 0; i < pattern_count; i++) {
		struct pattern *pattern = patterns[i];
		if (pattern->file && !covers_file(pattern->file, source))
			continue;
		int matches = covers_name(pattern, name);
		if (!matches && clone_suffix) {
			*clone_suffix = 0;
			matches = covers_name(pattern, name);
			*clone_suffix = '.';
		}
		if (matches)
			pattern->has_matched = 1, found = i + 1;
	}
	return found;
}

static int is_chosen(size_t match)
{
	return match ? !patterns[match - 1]->excludes : !has_inclusion;
}

static void warn_of_patterns(void)
{
	for (size_t i = 0; i < pattern_count; i++)
		if (!patterns[i]->has_matched)
			note_pattern(patterns[i], "warning: ", "matches no function (C++ names are mangled here)");
}
