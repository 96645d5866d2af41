/* A program's own setjmp and longjmp, like those of State Threads. */
	.text
	.globl	save, restore
	.type	save, @function
	.type	restore, @function
save:
	mov %rbx, (%rdi); mov %rbp, 8(%rdi); mov %r12, 16(%rdi)
	mov %r13, 24(%rdi); mov %r14, 32(%rdi); mov %r15, 40(%rdi)
	lea	8(%rsp), %rdx
	mov	%rdx, 48(%rdi)
	mov	(%rsp), %rax
	mov	%rax, 56(%rdi)
	xor	%eax, %eax
	ret
restore:
	mov (%rdi), %rbx; mov 8(%rdi), %rbp; mov 16(%rdi), %r12
	mov 24(%rdi), %r13; mov 32(%rdi), %r14; mov 40(%rdi), %r15
	mov	$1, %eax
	mov	56(%rdi), %rdx
	mov	48(%rdi), %rsp
	jmp	*%rdx
	.section .note.GNU-stack, "", @progbits
