#!/usr/bin/env -S trpid -s
/*
 * A line for each D-Bus message that a program reads.
 * libdbus must have its symbols: see README.md.
 */

#pragma D option quiet
#pragma D option strsize=4k

/* The start of a DBusString, which is also the start of a DBusHeader. */
typedef struct { uintptr_t bytes; int length; } dbus_string_t;

self uintptr_t header;		/* a DBusHeader in the process, to be read next */
this uint8_t *wire;		/* a copy of its bytes */

inline uint32_t word[int at] = this->wire[0] == 'B' ?
    ntohl(*(uint32_t *)(this->wire + at)) : *(uint32_t *)(this->wire + at);
inline string type = this->wire[1] == 1 ? "method call" : this->wire[1] == 2 ? "method return" :
    this->wire[1] == 3 ? "error" : this->wire[1] == 4 ? "signal" : "unknown";

/*
 * Fields start at byte 16 and come in any order, each on a multiple of 8: a
 * code, a signature of one letter, and the value. Offset 0 stands for none.
 */
inline int letter[int at] = this->wire[at + 2];
inline int size[int at] = letter[at] == 's' || letter[at] == 'o' ? 9 + word[at + 4] :
    letter[at] == 'g' ? 6 + this->wire[at + 4] :
    letter[at] == 'x' || letter[at] == 't' || letter[at] == 'd' ? 16 : 8;
inline int within[int at] = at < 16 + word[12] && this->wire[at + 1] == 1 ? at : 0;

/* D has no loops, so the search is twelve steps, each of which stays put on a match. */
inline int step[int at, int code] = at == 0 || this->wire[at] == code ? at :
    within[(at + size[at] + 7) & ~7];
inline int steps[int at, int code] = step[step[step[step[at, code], code], code], code];
inline int field[int code] = steps[steps[steps[within[16], code], code], code];

inline string text[int at] = at ? stringof(this->wire + at + (letter[at] == 'g' ? 5 : 8)) : "";
inline uint32_t number[int at] = at ? word[at + 4] : 0;

pid$target::_dbus_header_load:entry { self->loading = arg0; }

pid$target::_dbus_header_load:return
{
	self->header = (int)arg1 ? self->loading : 0;
	self->loading = 0;
}

pid$target::_dbus_header_load:return
/self->header/
{
	this->data = (dbus_string_t *)copyin(self->header, sizeof (dbus_string_t));
	this->wire = copyin(this->data->bytes, this->data->length);
	self->header = 0;
	printf("%s : path=%s; interface=%s; member=%s; error=%s; ",
	    type, text[field[1]], text[field[2]], text[field[3]], text[field[4]]);
	printf("dest=%s; sender=%s; sig=%s; serial=%u; fd=%u;\n",
	    text[field[6]], text[field[7]], text[field[8]], number[field[5]], number[field[9]]);
}
