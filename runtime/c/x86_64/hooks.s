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
.macro TR_CALL function
	leaq	\function(%rip), %rax
	subq	$40, %rsp
	.cfi_def_cfa_offset 48
	call	_trcall
	addq	$40, %rsp
	.cfi_def_cfa_offset 8
	movq	-40(%rsp), %rdi
.endm

# On entry the stack holds the hook's return address, the slot, the jump's target (for _trjump
# only), and then the function's own return address. `pushed` is the number of bytes between the
# two return addresses. `code` is the stack offset of the code address for the event, or -1 for
# none. With `is_late`, the word above the slot is the number of further bytes between the two.
.macro TR_HOOK name, kind, pushed, code, is_late=0
	TR_BEGIN \name
	TR_SAVE
	movq	_trhot(%rip), %rdx
	movq	.Lhot_rseq(%rdx), %rsi
	testq	%rsi, %rsi
	jz	.L\name\()_slow
	leaq	.L\name\()_section(%rip), %rax
	movq	%rax, %fs:8(%rsi)
.L\name\()_start:
	movl	%fs:4(%rsi), %ecx
	cmpl	.Lhot_cpus(%rdx), %ecx
	jae	.L\name\()_abort
	imulq	.Lhot_size+.Lhotpool_stride(%rdx), %rcx
	addq	.Lhot_lanes(%rdx), %rcx
	movq	.Lhot_tid(%rdx), %rax
	movl	%fs:(%rax), %eax
	subq	.Lhot_token(%rdx), %rax
	subq	.Lpoollane_owner(%rcx), %rax
	jnz	.L\name\()_abort
	movq	.Lpoollane_cursor(%rcx), %rsi
	# A buffer has 64K, so at its end the low 16 bits are zero.
	testw	%si, %si
	jz	.L\name\()_abort
	# Another process may have scribbled on the cursor, and must not crash this one.
	cmpq	.Lhot_size+.Lhotpool_bytes(%rdx), %rsi
	jae	.L\name\()_abort
	addq	.Lhot_size+.Lhotpool_pool(%rdx), %rsi
	# %eax is zero, so this loads the slot. Its sign says that the function is watched.
	addl	8(%rsp), %eax
	js	.L\name\()_abort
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
	movl	.Lpoollane_now(%rcx), %eax
	testl	%eax, %eax
	jnz	.L\name\()_stamped
	rdtsc
	cmpl	%edx, .Lpoollane_epoch(%rcx)
	jne	.L\name\()_abort
.L\name\()_stamped:
	movl	%eax, .Levent_time(%rsi)
	addq	$.Levent_size, .Lpoollane_cursor(%rcx)
.L\name\()_committed:
.ifndef .Lnever_unloaded
	# Clear the pointer to the rseq descriptor, or the kernel could follow it after dlclose.
	movq	_trrseq(%rip), %rsi
	movq	$0, %fs:8(%rsi)
.endif
.L\name\()_return:
	TR_RESTORE
	ret	$\pushed

	.byte	0x0f, 0xb9, 0x3d
	.long	0x53053053
.L\name\()_abort:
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
	TR_CALL	_trrecord
	jmp	.L\name\()_return
	TR_END	\name

	.pushsection .data.rel.ro, "aw"
	.balign	32
.L\name\()_section:
	.quad	0, .L\name\()_start, .L\name\()_committed-.L\name\()_start, .L\name\()_abort
	.popsection
.endm

TR_HOOK _trentry, .LENTER, 8, 0
TR_HOOK _trexit, .LEXIT, 8, -1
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
