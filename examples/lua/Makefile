# Builds Lua with trace points. Copy Lua 5.4's *.c and *.h files here, then run
# `make show`; `make demo` at the top of the repository does both.
#
# For your own program, take the two rules between the lines and add trace.o to
# the link. They work under GNU make and BSD make.

CFLAGS = -O2 -g -DLUA_USE_POSIX
LIBS = -lm
OBJS = main.o lapi.o lauxlib.o lbaselib.o lcode.o lcorolib.o lctype.o ldblib.o \
	ldebug.o ldo.o ldump.o lfunc.o lgc.o linit.o liolib.o llex.o lmathlib.o \
	lmem.o loadlib.o lobject.o lopcodes.o loslib.o lparser.o lstate.o lstring.o \
	lstrlib.o ltable.o ltablib.o ltm.o lundump.o lutf8lib.o lvm.o lzio.o

lua: $(OBJS) trace.o
	$(CC) $(LDFLAGS) -o $@ $(OBJS) trace.o $(LIBS)

# ------------------------------------------------------------------------------
# Flags that choose the target, such as -m64 or --target=. The assembler needs
# these and no others.
TARGET_FLAGS =

.c.o:
	$(CC) $(TARGET_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MT $@ -MF $*.d -S $< -o $*.s1
	trinsert -f ordfile --grow $*.s1 $*.s2
	$(CC) $(TARGET_FLAGS) -c -x assembler $*.s2 -o $@
	rm -f $*.s1 $*.s2

trace.o:
	trinsert --runtime $@ -- $(CC) $(TARGET_FLAGS) $(CFLAGS)
# ------------------------------------------------------------------------------

-include $(OBJS:.o=.d)

# For a cross build, the emulator: qemu-mips -L /usr/mips-linux-gnu
RUNNER =

show: lua
	@echo; echo '== Record every call'
	tracex ordfile funcfile out $(RUNNER) ./lua words.lua
	@echo; echo '== The first events, with the microseconds between them and in each call'
	trascii ordfile out | tdiff | head -n 24
	@echo; echo '== Where the time went'
	hist out | head -n 16
	@echo; echo '== How long the steps of the garbage collector took'
	hist --func luaC_step out

# The same program, built in the usual way and patched as it starts. This needs x86_64.
plain:
	$(CC) $(CFLAGS) -o $@ $(OBJS:.o=.c) $(LIBS)

show-patched: plain
	@echo; echo '== With no trace points built in, and with its library and system calls'
	tracex --patch a.out --libcalls --syscalls=fast -o patched -- ./plain words.lua
	hist patched | head -n 16

clean:
	rm -f lua plain patched.cpu* *.o *.d *.s1 *.s2 ordfile out.cpu*

.PHONY: show show-patched clean
