#!/bin/sh
# Runs ./service as the first process of a container, which has every namespace and a root of its own.
set -eu
if [ $$ != 1 ]; then
	exec unshare --map-root-user --pid --fork --kill-child --ipc --net --uts --mount sh "$0" "$@"
fi
root=$(mktemp -d ./root.XXXXXX)
mount -t tmpfs none "$root"
cp service libplugin.so "$root"
cd "$root"
mkdir usr old
mount --rbind /usr usr
ln -s usr/lib usr/lib64 .
/usr/sbin/pivot_root . old
exec ./service "$@"
