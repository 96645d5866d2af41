# The hooks that only patched code has.

.pushsection .text

# A stub is far from its function, so the upper half of an entry's slot has the function's address.
TR_HOOK _trentry_from_stub, .LENTER, 8, 12, .Lrecipe_entry
TR_HOOK _trlate_entry, .LENTER, 16, 12, 0, 1

# Pushes a struct call, and passes it to a C function. Only the flags are changed.
.macro TR_PASS_CALL function, above
	pushq	%rcx
	.irp	register, r8, r10, rdx, rsi, rdi, rax
	pushq	%\register
	.endr
	.cfi_def_cfa_offset \above+56
	movq	%rsp, %rdi
	leaq	\function(%rip), %rax
	cld
	call	_trcall
	.irp	register, rax, rdi, rsi, rdx, r10, r8, rcx
	popq	%\register
	.endr
	.cfi_def_cfa_offset \above
.endm

# These two run around a system call, and keep the flags too. The stub has pushed the call's number,
# or -1 if that is not constant. The first uses %rcx and %r11, which the kernel is about to change.
TR_BEGIN _trbefore_syscall
	pushfq
	.cfi_def_cfa_offset 16
	movl	$.LLAST_SYSCALL, %ecx
	cmpl	%ecx, %eax
	cmovbl	%eax, %ecx
	leaq	_tragent+.Lagent_syscalls(%rip), %r11
	movl	(%r11,%rcx,4), %r11d
	testl	%r11d, %r11d
	jz	1f
	pushq	%rcx
	.cfi_def_cfa_offset 24
	pushq	%r11
	.cfi_def_cfa_offset 32
	call	_trentry_from_stub
	.cfi_def_cfa_offset 24
	# rt_sigreturn does not come back here.
	cmpl	$15, %ecx
	jne	3f
	pushq	%r11
	.cfi_def_cfa_offset 32
	call	_trexit
	.cfi_def_cfa_offset 24
3:	popq	%rcx
	.cfi_def_cfa_offset 16
1:	leaq	_trguarded(%rip), %r11
	cmpb	$0, (%r11,%rcx)
	je	2f
	TR_PASS_CALL _trguard_before, 16
2:	popfq
	.cfi_def_cfa_offset 8
	ret	$8
	TR_END	_trbefore_syscall

TR_BEGIN _trafter_syscall
	pushfq
	.cfi_def_cfa_offset 16
	cmpl	$0, _tropen_guards(%rip)
	je	1f
	TR_PASS_CALL _trguard_after, 16
1:	cmpl	$0, _tragent+.Lagent_any_syscall(%rip)
	je	3f
	pushq	%rcx
	.cfi_def_cfa_offset 24
	movl	24(%rsp), %ecx
	cmpl	$.LLAST_SYSCALL, %ecx
	jae	4f
	# A guarded call may return in a child, which has no entry for it.
	pushq	%rax
	.cfi_def_cfa_offset 32
	leaq	_trguarded(%rip), %rax
	cmpb	$0, (%rax,%rcx)
	leaq	_tragent+.Lagent_syscalls(%rip), %rax
	movl	(%rax,%rcx,4), %ecx
	popq	%rax
	.cfi_def_cfa_offset 24
	je	5f
4:	movl	_tragent+.Lagent_any_syscall(%rip), %ecx
5:	jrcxz	2f
	pushq	%rcx
	.cfi_def_cfa_offset 32
	call	_trexit
	.cfi_def_cfa_offset 24
2:	popq	%rcx
	.cfi_def_cfa_offset 16
3:	popfq
	.cfi_def_cfa_offset 8
	ret	$8
	TR_END	_trafter_syscall

# Runs at the entry of one of the loader's functions. If the C function sets the call's %rax
# to 0, that is the loader's function's result, and the rest of it is skipped.
TR_BEGIN _trnotice
	pushq	%rax
	.cfi_def_cfa_offset 16
	movl	16(%rsp), %eax
	incl	%eax
	TR_PASS_CALL _trnoticed, 16
	testl	%eax, %eax
	jz	1f
	.cfi_remember_state
	popq	%rax
	.cfi_def_cfa_offset 8
	ret	$8
	.cfi_restore_state
1:	addq	$24, %rsp
	.cfi_def_cfa_offset 8
	ret
	TR_END	_trnotice

.popsection
