# The outline of a program that was built with trace points, and of its runtime.

	.file	"trace.c"

.macro FUNCTION name
	.type	\name, @function
	.p2align 4
\name:
	.cfi_startproc
.endm

	.globl	main
FUNCTION main
	pushq	slot(%rip)
	call	_trentry
	jmp	_trim
	.cfi_endproc

FUNCTION _trim
	movl	$0, %eax
	ret
	.cfi_endproc

FUNCTION _trentry
	call	write_event
	ret	$8
	.cfi_endproc

FUNCTION write_event
	movl	state(%rip), %eax
	syscall
	ret
	.cfi_endproc

FUNCTION destructor
	movl	$0, state(%rip)
	ret
	.cfi_endproc

	.lcomm	state, 4

	.section trtools_names, "aw"
	.quad	0, 0
slot:	.quad	0

	.section .note.GNU-stack, "", @progbits
