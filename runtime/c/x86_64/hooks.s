# The hooks. Each keeps every register but the flags, and pops what its site pushed. The fast
# path appends an event to the lane of the current CPU, if this thread wrote the last event
# there. Every other case goes to _trrecord, in C.

.pushsection .text

.macro TR_BEGIN name
	.weak	\name
	.hidden	\name
	.type	\name, @function
	.balign	64
\name:
	.cfi_startproc
.endm

.macro TR_END name
	.cfi_endproc
	.size	\name, .-\name
.endm

# Calls the C function at %rax. The caller must save %rax, %rcx, %rdx, %rsi and %rdi.
.balign 16
.type _trcall, @function
_trcall:
	.cfi_startproc
	pushq	%rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	movq	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	pushq	%r8
	pushq	%r9
	pushq	%r10
	pushq	%r11
	andq	$-16, %rsp
	call	*%rax
	movq	-8(%rbp), %r8
	movq	-16(%rbp), %r9
	movq	-24(%rbp), %r10
	movq	-32(%rbp), %r11
	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
	TR_END	_trcall

# As _trcall, but the fourth argument is the registers that the site had.
# Those that the hook has changed lie above the return address.
.balign 16
.type _trcall_with_registers, @function
_trcall_with_registers:
	.cfi_startproc
	pushq	%rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	movq	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	.irp	number, 7, 6, 5, 4, 3, 2, 1, 0
	movq	%xmm\number, %rcx
	pushq	%rcx
	.endr
	# The first and the one for %rsp only hold their places.
	.irp	operand, %rax, %r15, %r14, %r13, %r12, %r11, %r10, %r9, %r8, %rax, (%rbp), 16(%rbp), 24(%rbp), %rbx, 40(%rbp), 32(%rbp), 48(%rbp)
	pushq	\operand
	.endr
	movq	%rsp, %rcx
	call	_trcall
	leave
	.cfi_def_cfa %rsp, 8
	.cfi_restore %rbp
	ret
	TR_END	_trcall_with_registers

# The saved registers go in the red zone, which signals leave alone.
.macro TR_SAVE
	movq	%rax, -8(%rsp)
	movq	%rcx, -16(%rsp)
	movq	%rdx, -24(%rsp)
	movq	%rsi, -32(%rsp)
.endm

.macro TR_RESTORE
	movq	-8(%rsp), %rax
	movq	-16(%rsp), %rcx
	movq	-24(%rsp), %rdx
	movq	-32(%rsp), %rsi
.endm

# The fast path leaves %rdi alone, so the caller saves it only now, at -40(%rsp).
.macro TR_CALL function, through=_trcall
	leaq	\function(%rip), %rax
	subq	$40, %rsp
	.cfi_def_cfa_offset 48
	call	\through
	addq	$40, %rsp
	.cfi_def_cfa_offset 8
	movq	-40(%rsp), %rdi
.endm

# Begins the restartable sequence `part`, given the hot page in %rdx and the rseq area in %rsi.
# If the thread owns the lane of its CPU, that is left in %rcx, and %rax is zero.
.macro TR_FIND_LANE part
	leaq	\part\()_section(%rip), %rax
	movq	%rax, %fs:8(%rsi)
\part\()_start:
	movl	%fs:4(%rsi), %ecx
	cmpl	.Lhot_cpus(%rdx), %ecx
	jae	\part\()_abort
	imulq	.Lhot_size+.Lhotpool_stride(%rdx), %rcx
	addq	.Lhot_lanes(%rdx), %rcx
	movq	.Lhot_tid(%rdx), %rax
	movl	%fs:(%rax), %eax
	subq	.Lhot_token(%rdx), %rax
	subq	.Lpoollane_owner(%rcx), %rax
	jnz	\part\()_abort
	.pushsection .data.rel.ro, "aw"
	.balign	32
\part\()_section:
	.quad	0, \part\()_start, \part\()_committed-\part\()_start, \part\()_abort
	.popsection
.endm

# Leaves the low half of the time in %eax, and changes %rdx.
.macro TR_STAMP part
	movl	.Lpoollane_now(%rcx), %eax
	testl	%eax, %eax
	jnz	\part\()_stamped
	rdtsc
	cmpl	%edx, .Lpoollane_epoch(%rcx)
	jne	\part\()_abort
\part\()_stamped:
.endm

.macro TR_COMMITTED part
\part\()_committed:
.ifndef .Lnever_unloaded
	# Clear the pointer to the rseq descriptor, or the kernel could follow it after dlclose.
	movq	_trrseq(%rip), %rsi
	movq	$0, %fs:8(%rsi)
.endif
.endm

.macro TR_ABORT part
	.byte	0x0f, 0xb9, 0x3d
	.long	0x53053053
\part\()_abort:
.endm

.macro TR_RESTORE_MORE
	movq	-40(%rsp), %rdi
	movq	-48(%rsp), %r8
	movq	-56(%rsp), %r9
.endm

# Writes an event after the values that are in registers or on the stack, given a slot in %eax that
# names a recipe. It leaves any other capture to `slow`. layout/values.rs knows where the registers go.
.macro TR_QUICK_VALUES part, kind, code, capture, slow
	movq	%rdi, -40(%rsp)
	movq	%r8, -48(%rsp)
	movq	%r9, -56(%rsp)
	andl	$(.LRECIPES-1)*.Lrecipe_size, %eax
	movl	%eax, %r8d
	movq	_trrseq(%rip), %rsi
	TR_FIND_LANE \part
	addq	.Lhot_size+.Lhotpool_recipes(%rdx), %r8
	movl	\capture+.Lcapture_quick_bytes(%r8), %edi
	andl	$0xf0, %edi
	jz	\part\()_abort
	movq	.Lpoollane_cursor(%rcx), %r9
	# All of it must fit in the buffer.
	leal	-1(%r9), %eax
	addw	%di, %ax
	jc	\part\()_abort
	cmpq	.Lhot_size+.Lhotpool_bytes(%rdx), %r9
	jae	\part\()_abort
	movq	.Lhot_size+.Lhotpool_pool(%rdx), %rsi
	addq	%r9, %rsi
	addq	%rdi, %r9
	leaq	-.Levent_size(%rsi,%rdi), %rdi
	prefetchw 1024(%rsi)
	TR_STAMP \part
	leaq	16(%rsp), %rdx
	movq	%rdx, .Levent_place(%rdi)
.if \code >= 0
	movl	\code(%rsp), %edx
	movl	%edx, .Levent_place+.LSTACK_BITS/8(%rdi)
.endif
	movl	%eax, .Levent_time(%rdi)
	movl	.Lrecipe_word(%r8), %edx
.if \kind
	addl	$\kind, %edx
.endif
	movl	%edx, .Levent_word(%rdi)
	cmpq	%rsi, %rdi
	je	2f
	orq	.Lfirst_value(%rip), %rax
1:	movsbq	\capture+.Lcapture_places(%r8), %rdx
	movq	(%rsp,%rdx), %rdx
	movq	%rdx, .Levent_place(%rsi)
	movq	%rax, .Levent_time(%rsi)
	addq	.Lnext_value(%rip), %rax
	incq	%r8
	addq	$.Levent_size, %rsi
	cmpq	%rsi, %rdi
	jne	1b
2:	movq	%r9, .Lpoollane_cursor(%rcx)
	TR_COMMITTED \part
	TR_RESTORE_MORE
	TR_RESTORE
	ret	$8
	TR_ABORT \part
	TR_RESTORE_MORE
	jmp	\slow
.endm

	.pushsection .rodata
	.balign	8
.Lfirst_value:
	.long	0, .LVALUE_SLOT
.Lnext_value:
	.long	0, 1 << .LPOSITION_SHIFT
	.popsection

# On entry the stack holds the hook's return address, the slot, the jump's target (for _trjump
# only), and then the function's own return address. `pushed` is the number of bytes between the
# two return addresses. `code` is the stack offset of the code address for the event, or -1 for
# none. With `is_late`, the word above the slot is the number of further bytes between the two.
# A hook that writes simple values by itself is given the offset of its `capture` in a recipe.
.macro TR_HOOK name, kind, pushed, code, capture=0, is_late=0
	TR_BEGIN \name
	TR_SAVE
	movq	_trhot(%rip), %rdx
	movq	.Lhot_rseq(%rdx), %rsi
	testq	%rsi, %rsi
	jz	.L\name\()_slow
	TR_FIND_LANE .L\name
	movq	.Lpoollane_cursor(%rcx), %rsi
	# A buffer has 64K, so at its end the low 16 bits are zero.
	testw	%si, %si
	jz	.L\name\()_abort
	# Another process may have scribbled on the cursor, and must not crash this one.
	cmpq	.Lhot_size+.Lhotpool_bytes(%rdx), %rsi
	jae	.L\name\()_abort
	addq	.Lhot_size+.Lhotpool_pool(%rdx), %rsi
	# %eax is zero, so this loads the slot. Its sign says that the function is watched, or has values.
	addl	8(%rsp), %eax
	js	.L\name\()_signed
.if \kind
	addl	$\kind, %eax
.endif
	movl	%eax, .Levent_word(%rsi)
	# The collector's core last read these cache lines. Without a prefetch, the stores stall.
	prefetchw 1024(%rsi)
	leaq	8+\pushed(%rsp), %rax
.if \is_late
	addq	16(%rsp), %rax
.endif
	movq	%rax, .Levent_place(%rsi)
.if \code >= 0
	# Only three bytes fit. The fourth lands in the time, which is overwritten next.
	movl	\code(%rsp), %eax
	movl	%eax, .Levent_place+.LSTACK_BITS/8(%rsi)
.endif
	TR_STAMP .L\name
	movl	%eax, .Levent_time(%rsi)
	addq	$.Levent_size, .Lpoollane_cursor(%rcx)
	TR_COMMITTED .L\name
.L\name\()_return:
	TR_RESTORE
	ret	$\pushed

.L\name\()_signed:
.if \capture
	testl	$.LVALUED, %eax
	jnz	.L\name\()_values
.endif
	jmp	.L\name\()_abort

	TR_ABORT .L\name
	movq	_trrseq(%rip), %rsi
	movq	$0, %fs:8(%rsi)
.L\name\()_slow:
	movq	%rdi, -40(%rsp)
	movl	8(%rsp), %edi
	addl	$\kind, %edi
	leaq	8+\pushed(%rsp), %rsi
.if \is_late
	addq	16(%rsp), %rsi
.endif
.if \code >= 0
	movq	\code(%rsp), %rdx
.endif
	testl	%edi, %edi
	jns	1f
	testl	$.LVALUED, %edi
	jnz	2f
1:	TR_CALL	_trrecord
	jmp	.L\name\()_return
.if \is_late
2:	xorl	%ecx, %ecx
	TR_CALL	_trrecord_values
.else
2:	TR_CALL	_trrecord_values, _trcall_with_registers
.endif
	jmp	.L\name\()_return
.if \capture
.L\name\()_values:
	TR_QUICK_VALUES .L\name\()_values, \kind, \code, \capture, .L\name\()_abort
.endif
	TR_END	\name
.endm

TR_HOOK _trentry, .LENTER, 8, 0, .Lrecipe_entry
TR_HOOK _trexit, .LEXIT, 8, -1, .Lrecipe_exit
TR_HOOK _trjump, .LJUMP, 16, 16

# These run beside calls of vfork, clone and a few others. The C function gets the call's own arguments.
# With `firsts`, it is called only if the first argument is one of those.
.macro TR_NOTICE name, function, firsts:vararg
	TR_BEGIN \name
.ifnb \firsts
	.irp	first, \firsts
	cmpl	$\first, %edi
	je	1f
	.endr
	ret
1:
.endif
	TR_SAVE
	movq	%rdi, -40(%rsp)
	TR_CALL	\function
	TR_RESTORE
	ret
	TR_END	\name
.endm

TR_NOTICE _trvfork, _trbefore_vfork
TR_NOTICE _trclone, _trbefore_clone
TR_NOTICE _trspawned, _trafter_spawn
TR_NOTICE _trprctl, _trbefore_prctl
TR_NOTICE _trsetname, _trbefore_setname
TR_NOTICE _trsandbox, _trbefore_sandbox
TR_NOTICE _trsigaltstack, _trbefore_sigaltstack
TR_NOTICE _trsetuid, _trbefore_setuid
# The numbers are those that the C function looks for. Any other call, such as futex, stays cheap.
TR_NOTICE _trsyscall, _trbefore_numbered_call, 105, 113, 117, 131, 157, 158, 317

# Runs in place of syscall(SYS_mlockall, ...), and passes the function in %r11 as an eighth argument.
TR_BEGIN _trlocking_syscall
	pushq	%rax
	.cfi_def_cfa_offset 16
	pushq	%r11
	.cfi_def_cfa_offset 24
	pushq	24(%rsp)
	.cfi_def_cfa_offset 32
	call	_trlock_by_number
	addq	$24, %rsp
	.cfi_def_cfa_offset 8
	ret
	TR_END	_trlocking_syscall

.popsection
