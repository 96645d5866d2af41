/* void switch_stacks(void **save, void *load), for fibers.c. */
	.text
	.globl	switch_stacks
	.type	switch_stacks, @function
switch_stacks:
	.cfi_startproc
	push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
	mov	%rsp, (%rdi)
	mov	%rsi, %rsp
	pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
	ret
	.cfi_endproc
	.size	switch_stacks, .-switch_stacks
	.section .note.GNU-stack, "", @progbits
