/* SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0 */
/*
 * The hooks for x86_64. Each keeps every register but the arithmetic flags.
 *
 * A site makes a frame, so the function's return address is at 8(%rbp). Below
 * %rbp it pushes its slot, and for _trjump the target before that.
 */
#include <linux/linkage.h>
#include <linux/objtool.h>
#include <asm/percpu.h>
#include <asm/processor-flags.h>

#include "port.h"
#include "lanes.h"

#define CPU(offset) PER_CPU_VAR(trtools_cpu + offset)

/* The bytes that BEGIN pushes. */
#define SAVED 48

.macro BEGIN name
SYM_FUNC_START(\name)
	/* The driver takes a hook's address, but nothing calls one through a pointer. */
	ANNOTATE_NOENDBR
	pushfq
	cli
	pushq	%rax
	pushq	%rcx
	pushq	%rdx
	pushq	%rsi
	pushq	%rdi
	incl	CPU(TRTOOLS_BUSY)
.endm

.macro RETURN
	decl	CPU(TRTOOLS_BUSY)
	popq	%rdi
	popq	%rsi
	popq	%rdx
	popq	%rcx
	popq	%rax
	/* Restoring only the interrupt flag is much quicker than popfq. */
	testl	$X86_EFLAGS_IF, (%rsp)
	jz	1f
	sti
1:	addq	$8, %rsp
	RET
.endm

.macro FINISH name
SYM_FUNC_END(\name)
STACK_FRAME_NON_STANDARD_FP \name
.endm

.macro CALL_C function
	pushq	%r8
	pushq	%r9
	pushq	%r10
	pushq	%r11
	call	\function
	popq	%r11
	popq	%r10
	popq	%r9
	popq	%r8
.endm

/* `code` is the offset from the hook's return address of the address that goes in the event. */
.macro HOOK name, kind, code
	BEGIN	\name
	cmpl	$1, CPU(TRTOOLS_BUSY)
	jne	.Lslow\@
	leaq	8(%rbp), %rsi
	subq	CPU(TRTOOLS_STACK_LOW), %rsi
	cmpq	CPU(TRTOOLS_FAST_BYTES), %rsi
	jae	.Lslow\@
	movq	CPU(TRTOOLS_LANE), %rcx
	movl	.Llane_cursor(%rcx), %edi
	testl	$(.LBUFFER_BYTES - 1), %edi
	jz	.Lslow\@
	rdtsc
	cmpl	%edx, CPU(TRTOOLS_EPOCH)
	jne	.Lslow\@
	andl	CPU(TRTOOLS_WRAP), %edi
	addq	%rcx, %rdi
	addq	CPU(TRTOOLS_STACK_PLACE), %rsi
	movq	SAVED + \code(%rsp), %rdx
	shlq	$.LSTACK_BITS, %rdx
	orq	%rdx, %rsi
	movq	%rsi, .Llane_events + .Levent_place(%rdi)
	movl	%eax, .Llane_events + .Levent_time(%rdi)
	movl	SAVED + 8(%rsp), %eax
	addl	$\kind, %eax
	movl	%eax, .Llane_events + .Levent_word(%rdi)
	addl	$.Levent_size, .Llane_cursor(%rcx)
.Ldone\@:
	RETURN
.Lslow\@:
	movl	SAVED + 8(%rsp), %edi
	addl	$\kind, %edi
	leaq	8(%rbp), %rsi
	movq	SAVED + \code(%rsp), %rdx
	CALL_C	trtools_event
	jmp	.Ldone\@
	FINISH	\name
.endm

/* The C function gets the arguments of the function that the site is in. */
.macro NOTICE name, function
	BEGIN	\name
	CALL_C	\function
	RETURN
	FINISH	\name
.endm

/* kprobes refuses to probe code in this section. */
.section .kprobes.text, "ax"

HOOK	_trentry, .LENTER, 0
HOOK	_trexit, .LEXIT, 0
HOOK	_trjump, .LJUMP, 16

NOTICE	_trswitch, trtools_switch
NOTICE	_trfork, trtools_fork
NOTICE	_trexec, trtools_exec
