#!/usr/bin/env -S trpid -s
/*
 * Every 30 seconds and at the end, the D-Bus messages that a program has read
 * and written so far.
 * libdbus must have its symbols: see README.md.
 */

#pragma D option quiet
#pragma D option aggsortkey

/* The start of a DBusString, which is also the start of a DBusHeader. */
typedef struct { uintptr_t bytes; int length; } dbus_string_t;

self uintptr_t header;		/* a DBusHeader in the process, to be read next */
this uint8_t *wire;		/* a copy of its bytes */

inline uint32_t word[int at] = this->wire[0] == 'B' ?
    ntohl(*(uint32_t *)(this->wire + at)) : *(uint32_t *)(this->wire + at);
inline string type = this->wire[1] == 1 ? "method call" : this->wire[1] == 2 ? "method return" :
    this->wire[1] == 3 ? "error" : this->wire[1] == 4 ? "signal" : "unknown";

inline long bytes = ((16 + word[12] + 7) & ~7) + word[4];

pid$target::do_writing:entry { self->transport = arg0; }
pid$target::do_writing:return { self->transport = 0; }

/* A long message takes several writes, and only the first counts. */
pid$target::_dbus_message_get_network_data:entry
/self->transport && !writing[self->transport]/
{
	writing[self->transport] = 1;
	self->result = arg1;
}
pid$target::_dbus_connection_message_sent_unlocked:entry { writing[self->transport] = 0; }
pid$target::_dbus_transport_finalize_base:entry { writing[arg0] = 0; }

pid$target::_dbus_message_get_network_data:return
/self->result/
{
	self->header = *(uintptr_t *)copyin(self->result, sizeof (uintptr_t));
	self->result = 0;
}

pid$target::_dbus_header_load:entry { self->loading = arg0; }

pid$target::_dbus_header_load:return
{
	self->header = (int)arg1 ? self->loading : 0;
	self->loading = 0;
}

pid$target::_dbus_message_get_network_data:return,
pid$target::_dbus_header_load:return
/self->header/
{
	this->data = (dbus_string_t *)copyin(self->header, sizeof (dbus_string_t));
	this->wire = copyin(this->data->bytes, this->data->length);
	self->header = 0;

	if (probefunc == "_dbus_header_load") {
		@read[type] = count();
		@read_bytes[type] = sum(bytes);
		read++;
		read_bytes += bytes;
	} else {
		@written[type] = count();
		@written_bytes[type] = sum(bytes);
		written++;
		written_bytes += bytes;
	}
}

tick-30s, END
{
	printf("%-20Y %10s %12s %10s %12s\n", walltimestamp, "READ", "BYTES", "WRITTEN", "BYTES");
	printa("%-20s %@10d %@12d %@10d %@12d\n", @read, @read_bytes, @written, @written_bytes);
	printf("%-20s %10d %12d %10d %12d\n\n", "total", read, read_bytes, written, written_bytes);
}
