# Hooks that write each event to descriptor 9. They spoil the red zone, and the flags if they may.

.macro HOOK number, pushed, flipped_flags, is_late=0
	.org	\number*128
	pushfq
	.irp	register, rax, rcx, rdx, rsi, rdi, r11
	pushq	%\register
	.endr
	leaq	64+\pushed(%rsp), %rax
	pushq	-8(%rax)
	pushq	%rax
	pushq	-\pushed(%rax)
.if \is_late
	addq	-8(%rax), %rax
	movq	%rax, 8(%rsp)
	pushq	$0
.else
	pushq	$\number
.endif
	movl	$1, %eax
	movl	$9, %edi
	movq	%rsp, %rsi
	movl	$32, %edx
	syscall
	addq	$32, %rsp
	.irp	register, r11, rdi, rsi, rdx, rcx, rax
	popq	%\register
	.endr
	xorq	$\flipped_flags, (%rsp)
	popfq
	ret	$\pushed
.endm

HOOK 0, 8, 0x8c5
HOOK 1, 8, 0x8c5
HOOK 2, 16, 0x8c5
HOOK 3, 8, 0
HOOK 4, 8, 0
HOOK 5, 8, 0x8c5
HOOK 6, 16, 0x8c5, 1
