#!/bin/sh
# Builds, in the current folder, a client and an unstripped libdbus-1.so.3 that
# Debian's own dbus-daemon can run on.
set -e
here=$(dirname "$0")
version=$(pkg-config --modversion dbus-1)
echo "LIBDBUS_1_3 { global: dbus_*; }; LIBDBUS_PRIVATE_$version { global: _dbus_*; };" > versions
mkdir unstripped
gcc -Wall -Wextra -Werror -shared -fPIC "$here/shared.c" -o unstripped/libdbus-1.so.3 \
	-Wl,-soname,libdbus-1.so.3,--version-script=versions,-Bsymbolic \
	-Wl,--wrap=stdout,--wrap=stderr,--wrap=environ \
	-Wl,--whole-archive -l:libdbus-1.a -Wl,--no-whole-archive -l:libsystemd.so.0
# shellcheck disable=SC2046 # the flags are several words
gcc -Wall -Wextra -Werror "$here/client.c" -o client $(pkg-config --cflags --libs dbus-1)
