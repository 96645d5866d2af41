# Catches a server's rare stall with the flight recorder, and explains it.
# The tools must be on PATH.

# An inlined function has no calls to trace, and this server is small enough to inline whole.
CFLAGS = -O2 -fno-inline -pthread

.PHONY: explain clean

explain: server
	tracex --ring 32M --slower handle_request=3ms -o stall -- ./server
	hist --func handle_request --worst 2 "$$(ls -v stall.snap*.cpu* | sed -n '$$s/\.cpu.*//p')"

server: server.c
	trcc -f ordfile $(CC) $(CFLAGS) -o $@ server.c

clean:
	rm -f server ordfile stall.*
