#!/usr/bin/env -S trpid -s
/*
 * A line for each D-Bus message that a program, or dbus-daemon, reads or writes,
 * through only what a distribution's stripped libdbus-1.so.3 exports.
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

/* In a DBusMessage, the header follows the reference count. */
inline uintptr_t header_of[uintptr_t message] = message + 8;

/* libdbus locks a message just before each attempt to write it. */
pid$target:libdbus-1.so:dbus_message_lock:entry { self->locked = header_of[arg0]; }

/* Only a write that starts at the header's first byte counts, and only if it succeeds. */
pid$target:libc:sendmsg:entry
/self->locked/
{
	this->vector = ((struct msghdr *)copyin(arg1, sizeof (struct msghdr)))->msg_iov;
	this->start = ((struct iovec *)copyin(this->vector, sizeof (struct iovec)))->iov_base;
	this->data = (dbus_string_t *)copyin(self->locked, sizeof (dbus_string_t));
	self->sending = (uintptr_t)this->start == this->data->bytes ? self->locked : 0;
	self->locked = 0;
}

pid$target:libc:sendmsg:return
/self->sending/
{
	self->header = arg1 > 0 ? self->sending : 0;
	self->sending = 0;
	self->direction = "sent";
}

/* The loader appends each message that it has validated to a list inside itself. */
pid$target:libdbus-1.so:_dbus_message_loader_queue_messages:entry { self->loader = arg0; }
pid$target:libdbus-1.so:_dbus_message_loader_queue_messages:return { self->loader = 0; }

pid$target:libdbus-1.so:_dbus_list_append:entry
/self->loader && arg0 > self->loader && arg0 < self->loader + 128/
{
	self->header = header_of[arg1];
	self->direction = "recv";
}

pid$target:libc:sendmsg:return,
pid$target:libdbus-1.so:_dbus_list_append:entry
/self->header/
{
	this->data = (dbus_string_t *)copyin(self->header, sizeof (dbus_string_t));
	this->wire = copyin(this->data->bytes, this->data->length);
	self->header = 0;
	printf("(%s) ", self->direction);
	printf("%s : path=%s; interface=%s; member=%s; error=%s; ",
	    type, text[field[1]], text[field[2]], text[field[3]], text[field[4]]);
	printf("dest=%s; sender=%s; sig=%s; serial=%u; fd=%u;\n",
	    text[field[6]], text[field[7]], text[field[8]], number[field[5]], number[field[9]]);
}
