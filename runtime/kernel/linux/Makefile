# SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
obj-y += record.o port.o device.o hooks.o
obj-$(CONFIG_MODULES) += modules.o

# The hooks run inside every other function, so nothing may instrument them.
ccflags-y += -DTRTOOLS_UNTRACED -DDISABLE_BRANCH_PROFILING -fno-stack-protector
ccflags-remove-y += $(CC_FLAGS_FTRACE)
GCOV_PROFILE := n
KASAN_SANITIZE := n
KCOV_INSTRUMENT := n
KCSAN_SANITIZE := n
KMSAN_SANITIZE := n
UBSAN_SANITIZE := n
