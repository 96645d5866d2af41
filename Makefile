# make          build the tools into target/release
# make install  put them on your PATH, through Cargo
# make demo     trace Lua and show the result; demo-mips does so for MIPS, under qemu-user
# make demo-kernel  build Linux with trace points, and trace it in QEMU
# make dist     make a Debian package and a tarball in target/dist
# make test     run every test
# make lint     run the formatter's check and the linters
# make bench    measure ours beside the peers; SUBJECTS='calls lua' picks some
#
# The last six install the Debian packages that they lack (dev/scripts/packages.txt).
#
# make test-patching  patch 1,000 random programs, and attach 200 times
# make test-builds    run the cases and the tests of values with every compiler, flag and target
# make test-probes    run the tests of trpid, truss and tracer with --stop, and with --fast
# make test-kernels   run the kernel's tests on Linux 6.12, and on Debian unstable's with clang
# make test-mips-linux  run the tests on a real MIPS Linux for every ABI and byte order
# make test-unstable  run the cases with the compilers and C library of Debian unstable
# make check-aarch64  check that all of it compiles for an Arm host (docs/releasing.md)

CARGO = cargo
CARGO_TARGET_DIR ?= target
TOOLS = $(abspath $(CARGO_TARGET_DIR))/release
DEMO = $(abspath $(CARGO_TARGET_DIR))/$@
IN_UNSTABLE = --config 'target."cfg(unix)".runner = "dev/scripts/in-unstable"'

.PHONY: all install demo demo-mips demo-kernel dist test test-patching test-probes test-builds test-kernels test-mips-linux test-unstable lint bench check-aarch64

all:
	@dev/scripts/check-rust
	$(CARGO) build --locked --release

install:
	@dev/scripts/check-rust
	$(CARGO) install --locked --path .

demo: PATCHED = plain
demo-mips: DEMO_SETTINGS = CC=mips-linux-gnu-gcc RUNNER='qemu-mips -L /usr/mips-linux-gnu'
demo demo-mips:
	@dev/scripts/install-packages $@
	$(CARGO) build --locked --release
	@mkdir -p '$(DEMO)' && cp -p examples/lua/* '$(DEMO)'
	@lua=$$(dev/scripts/lua-folder) && cp -p "$$lua"/*.[ch] '$(DEMO)'
	@echo 'Building Lua in $(DEMO)'
	@PATH='$(TOOLS)':"$$PATH" $(MAKE) -s -j"$$(nproc)" -C '$(DEMO)' $(DEMO_SETTINGS) lua $(PATCHED)
	@PATH='$(TOOLS)':"$$PATH" $(MAKE) --no-print-directory -C '$(DEMO)' $(DEMO_SETTINGS) show $(PATCHED:plain=show-patched)

demo-kernel:
	@dev/scripts/install-packages demo-kernel
	$(CARGO) build --locked --release
	@PATH='$(TOOLS)':"$$PATH" examples/kernel/demo '$(CARGO_TARGET_DIR)/kernel' '$(CARGO_TARGET_DIR)/demo/kernel'

dist:
	@dev/scripts/install-packages dist
	$(CARGO) build --locked --release -p trtools -p trtools-dist
	CARGO='$(CARGO)' dev/dist/package '$(TOOLS)' '$(CARGO_TARGET_DIR)/dist'

test:
	@dev/scripts/install-packages test
	dev/scripts/run-tests $(CARGO) test --locked --workspace --no-fail-fast

test-patching:
	@dev/scripts/install-packages test
	PATCH_ROUNDS=200 CSMITH_PATCHED=1 CSMITH_SEEDS=1..1201 $(CARGO) test --locked --workspace --test patch --test real_programs -- \
		--nocapture attach:: csmith::
	EVERY_BUILD=1 $(CARGO) test --locked --workspace --test cases -- patched

# These are about capturing, or the tool's own arguments.
NOT_STOPPING = capturing:: subroutines_give
# These are about stops, seccomp filters, the tool's own arguments, or the order of our lines
# among the program's own.
NOT_FAST = context:: fast:: lines_ a_path_chooses filter the_summary_has_signals subroutines_give
# These expect silence, where --fast warns that it has no effect.
NOT_FAST += children_are_followed followed_children injected_errors every_call_has switched_between
NOT_FAST += into_a_container
# The script that adds --fast reorders the environment.
NOT_FAST += the_commands_status
test-probes:
	@dev/scripts/install-packages test
	PROBE_METHOD=stop $(CARGO) test --locked --workspace --test trpid -- $(NOT_STOPPING:%=--skip %)
	PROBE_METHOD=fast $(CARGO) test --locked --workspace --no-fail-fast --test trpid --test syscalls -- \
		$(NOT_FAST:%=--skip %)

test-builds:
	@dev/scripts/install-packages test
	EVERY_BUILD=1 $(CARGO) test --locked --workspace --test cases --test values

KERNEL_TESTS = $(CARGO) test --locked --workspace --test kernel
UNSTABLE = $(abspath $(CARGO_TARGET_DIR))/unstable
test-kernels:
	@dev/scripts/install-packages test && dev/scripts/install-packages $@
	KERNEL_FOLDER=kernel-6.12 LINUX_ARCHIVE=/usr/src/linux-source-6.12.tar.xz $(KERNEL_TESTS)
	dev/scripts/in-unstable apt-get -qq install --no-install-recommends linux-source
	KERNEL_FOLDER=kernel-unstable LINUX_ARCHIVE="$$(echo '$(UNSTABLE)'/usr/src/linux-source-*.tar.xz)" \
		KERNEL_CC=clang-22 KERNEL_CONFIG=frame-pointer $(KERNEL_TESTS)

test-mips-linux:
	@dev/scripts/install-packages test && dev/scripts/install-packages $@
	$(CARGO) test --locked --workspace --test cases -- --include-ignored mips-linux
	$(CARGO) test --locked --workspace --no-fail-fast --test mips --test real_programs -- \
		--include-ignored --nocapture linux:: lua::on_the

test-unstable:
	@dev/scripts/install-packages $@
	$(CARGO) test --locked --workspace --no-fail-fast --test cases $(IN_UNSTABLE) -- --skip mips-
	$(CARGO) test --locked --workspace --no-fail-fast --test trcc --test names $(IN_UNSTABLE) -- \
		toolchains:: linking:: cmake demangling::modern

lint:
	@dev/scripts/install-packages test
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	cp Cargo.lock tests/fuzz/
	$(CARGO) fmt --manifest-path tests/fuzz/Cargo.toml --check
	$(CARGO) clippy --manifest-path tests/fuzz/Cargo.toml --target-dir '$(CARGO_TARGET_DIR)' -- -D warnings
	tsc -p trview
	grep -rIl --exclude-dir=target --exclude-dir=.git -m1 '^#!/bin/\(ba\)\?sh' . | \
		grep -v '\.\(rs\|md\)$$' | xargs shellcheck

bench:
	@dev/scripts/install-packages bench
	$(CARGO) build --locked --release -p trtools -p trtools-bench
	'$(TOOLS)/trtools-bench' $(SUBJECTS)

check-aarch64:
	$(CARGO) check --locked --workspace --all-targets --target aarch64-unknown-linux-gnu
