# The one hook of the probes that capture inside a process. It keeps every register and the flags.
# A tracer that finds a thread in the C code can take it out. It looks up the stack for the address
# _trback, which is there only during the call, and finds the frame's address above that.

.pushsection .text
	.globl	_trhome, _trhook, _trback, _trhook_end
	.hidden	_trhome
	.balign	64
_trhome:
	.zero	.Lhome_size

.macro TR_EACH action
	.set	.Lat, .Lframe_registers
	.irp	register, rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15
	.ifnc	\register, rsp
	\action	\register
	.endif
	.set	.Lat, .Lat+8
	.endr
.endm

.macro TR_KEEP register
	movq	%\register, .Lat(%rsp)
.endm

.macro TR_PUT_BACK register
	movq	.Lat(%rsp), %\register
.endm

	.balign	64
_trhook:
	leaq	-.Lframe_back(%rsp), %rsp
	TR_EACH	TR_KEEP
	lahf
	seto	%al
	movq	%rax, .Lframe_flags(%rsp)
	leaq	.Lframe_size(%rsp), %rax
	movq	%rax, .Lframe_registers+7*8(%rsp)
	movq	$0, .Lframe_new_head(%rsp)
	movq	%rsp, %rbx
	andq	$-16, %rsp
	pushq	%rbx
	pushq	%rbx
	movq	%rbx, %rdi
	call	_trcapture
_trback:
	movq	$0, -8(%rsp)
	movq	%rbx, %rsp
	movq	.Lframe_flags(%rsp), %rax
	addb	$127, %al
	sahf
	TR_EACH	TR_PUT_BACK
	leaq	.Lframe_back(%rsp), %rsp
	ret	$8
_trhook_end:
.popsection
