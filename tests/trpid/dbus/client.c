/* Says "ready", and after a line of input or its end, sends one message of each kind. */
#include <dbus/dbus.h>
#include <stdio.h>
#include <string.h>

static DBusConnection *bus;

static void emit(DBusMessage *message)
{
	dbus_connection_send(bus, message, NULL);
	dbus_connection_flush(bus);
	dbus_message_unref(message);
}

static DBusMessage *player_signal(const char *member)
{
	return dbus_message_new_signal("/Player", "org.example.Player", member);
}

static DBusMessage *bus_call(const char *member)
{
	return dbus_message_new_method_call(DBUS_SERVICE_DBUS, DBUS_PATH_DBUS,
	    DBUS_INTERFACE_DBUS, member);
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
	bus = dbus_bus_get(DBUS_BUS_SESSION, NULL);

	DBusMessage *message = player_signal("StatusChange");
	DBusMessageIter arguments, status;
	dbus_message_iter_init_append(message, &arguments);
	dbus_message_iter_open_container(&arguments, DBUS_TYPE_STRUCT, NULL, &status);
	for (int number = 0; number < 4; number++)
		dbus_message_iter_append_basic(&status, DBUS_TYPE_INT32, &number);
	dbus_message_iter_close_container(&arguments, &status);
	emit(message);

	/* More than a socket holds, so that it takes several writes. */
	static char lyrics[1 << 20];
	const char *text = memset(lyrics, 'a', sizeof lyrics - 1);
	message = player_signal("Lyrics");
	dbus_message_append_args(message, DBUS_TYPE_STRING, &text, DBUS_TYPE_INVALID);
	emit(message);

	int fd = 0;
	message = bus_call("NoSuchMethod");
	dbus_message_append_args(message, DBUS_TYPE_UNIX_FD, &fd, DBUS_TYPE_UNIX_FD, &fd,
	    DBUS_TYPE_INVALID);
	dbus_connection_send_with_reply_and_block(bus, message, DBUS_TIMEOUT_INFINITE, NULL);
	message = bus_call("GetId");
	return !dbus_connection_send_with_reply_and_block(bus, message, DBUS_TIMEOUT_INFINITE, NULL);
}
