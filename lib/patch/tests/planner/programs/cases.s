# Shapes of code that patching could break. driver.c calls each CASE with the numbers 0 to 3.

.macro BEGIN name
	.text
	.type	\name, @function
\name:
	.cfi_startproc
.endm

.macro CASE name
	.section cases, "aw"
	.quad	\name
	BEGIN	\name
.endm

.macro END name
	.cfi_endproc
	.size	\name, .-\name
.endm

# Keeps a case from using the padding or the instructions of its neighbours.
.macro WALL
	.text
	.fill	140, 1, 0xf8
	ud2
.endm

.macro PUSH register
	pushq	\register
	.cfi_adjust_cfa_offset 8
.endm

.macro POP register
	popq	\register
	.cfi_adjust_cfa_offset -8
.endm

BEGIN add_seven
	leaq	7(%rdi), %rax
	ret
END add_seven

CASE loop_to_entry
0:	incl	%edi
	cmpl	$9, %edi
	jb	0b
	movl	%edi, %eax
	ret
END loop_to_entry

CASE long_loop_to_entry
0:	addl	$100000, %edi
	.fill	130, 1, 0xf8
	cmpl	$900000, %edi
	jb	0b
	movl	%edi, %eax
	ret
END long_loop_to_entry

CASE branch_into_first_bytes
	xorl	%eax, %eax
0:	addl	%edi, %eax
	imull	$3, %eax, %eax
	decl	%edi
	jns	0b
	ret
END branch_into_first_bytes
	.p2align 4

CASE table_into_first_bytes
	xorl	%eax, %eax
0:	incl	%eax
	leaq	2f(%rip), %rdx
	movslq	(%rdx,%rdi,4), %rcx
	decq	%rdi
	addq	%rdx, %rcx
	jmp	*%rcx
1:	ret
END table_into_first_bytes
	.fill	16, 1, 0x90
	.section .rodata
2:	.long	1b-2b, 0b-2b, 0b-2b, 0b-2b, 0

CASE table_to_entry
0:	leaq	2f(%rip), %rdx
	movslq	(%rdx,%rdi,4), %rcx
	decq	%rdi
	addq	%rdx, %rcx
	jmp	*%rcx
1:	movl	$5, %eax
	ret
END table_to_entry
	.section .rodata
2:	.long	1b-2b, 0b-2b, 0b-2b, 0b-2b, 0

	WALL
CASE shared_return
	movl	$1, %eax
	testl	%edi, %edi
	jz	0f
	movl	$2, %eax
	cmpl	$1, %edi
	{disp32} je 0f
	movl	$3, %eax
0:	ret
END shared_return
	WALL

CASE return_reached_only_by_jumps
	movl	$1, %eax
	testl	%edi, %edi
	{disp32} jz 0f
	{disp32} jmp add_seven
0:	ret
END return_reached_only_by_jumps
	WALL

CASE island_in_host
	movabsq	$0x123456789, %rdx
	movabsq	$0x987654321, %rcx
	call	add_seven
	incl	%eax
	ret
END island_in_host
	WALL

CASE tiny
	movl	%edi, %eax
	ret
END tiny
	.fill	2, 1, 0xcc
	WALL

CASE no_room_at_entry
	PUSH	%rbx
	.byte	0x67	# A prefix keeps the call from being aimed at a stub.
	call	add_seven
	POP	%rbx
	ret
END no_room_at_entry
	WALL

CASE begins_with_a_call
	PUSH	%rbx
	call	add_seven
	addq	$1000, %rax
	POP	%rbx
	ret
END begins_with_a_call
	WALL

CASE no_room_at_exit
	addq	$1000, %rdi
	call	add_seven
	ret
END no_room_at_exit
	WALL

CASE conditional_tail_call
	cmpl	$2, %edi
	jb	add_seven
	sete	%al
	movzbl	%al, %eax
	ret
END conditional_tail_call

CASE import_tail_call
	movl	$-4, %eax
	addl	%eax, %edi
	jmp	abs@PLT
END import_tail_call

CASE computed_tail_call
	leaq	pointers(%rip), %r9
	xorl	%r10d, %r10d
	jmp	*8(%r9,%r10,8)
END computed_tail_call
	.p2align 4
	.data
pointers:
	.quad	0, add_seven

# The same jump stays inside or leaves. Inside, the flags and the red zone are live.
CASE flags_live
	movq	$40, -8(%rsp)
	leaq	1f(%rip), %rax
	movq	(%rax,%rdi,8), %r8
	cmpl	$1, %edi
	jmp	*%r8
0:	movq	-8(%rsp), %rax
	adcl	$0, %eax
	ret
END flags_live
	.data
1:	.quad	0b, 0b, add_seven, 0b

CASE marked_for_indirect_calls
	endbr64
0:	addl	$2, %edi
	cmpl	$20, %edi
	jb	0b
	leal	1000(%rdi), %eax
	ret
END marked_for_indirect_calls

CASE self_tail_call
	endbr64
	subq	$1, %rdi
	jns	self_tail_call
	movl	$6, %eax
	ret
END self_tail_call

CASE runs_on
	addq	$1000, %rdi
END runs_on
	.p2align 4
CASE is_run_into
	leaq	3000(%rdi), %rax
	ret
END is_run_into

CASE joins_a_tail
	movl	$50, %eax
	jmp	.Ltail
END joins_a_tail
CASE has_shared_tail
	movl	$60, %eax
.Ltail:	addl	%edi, %eax
	addl	$1000, %eax
	ret
END has_shared_tail

CASE passes_flags
	movl	$50, %eax
	cmpl	$2, %edi
	jmp	.Lneeds_flags
END passes_flags
CASE takes_flags
	xorl	%eax, %eax
.Lneeds_flags:
	adcl	$1000, %eax
	ret
END takes_flags

CASE has_cold_part
	PUSH	%rbx
	movl	$70, %ebx
	cmpl	$1, %edi
	jbe	has_cold_part.cold
.Lback:	leal	(%rbx,%rdi), %eax
	POP	%rbx
	ret
END has_cold_part
	.section .text.unlikely, "ax"
	.type	has_cold_part.cold, @function
has_cold_part.cold:
	.cfi_startproc
	.cfi_def_cfa_offset 16
	je	.Lback
	movl	$80, %eax
	POP	%rbx
	ret
END has_cold_part.cold

CASE leaf_with_cold_part
	movq	$90, -16(%rsp)
	cmpl	$1, %edi
	jbe	leaf_with_cold_part.cold
	movl	$91, %eax
	ret
END leaf_with_cold_part
	.section .text.unlikely, "ax"
	.type	leaf_with_cold_part.cold, @function
leaf_with_cold_part.cold:
	.cfi_startproc
	movq	-16(%rsp), %rax
	adcl	$0, %eax
	ret
END leaf_with_cold_part.cold

# Its cold part is too small for a jump, and the bytes before that are another function's.
CASE has_tiny_cold_part
	movl	$95, %eax
	testl	%edi, %edi
	jz	has_tiny_cold_part.cold
	addl	$1000, %eax
	ret
END has_tiny_cold_part
	.section .text.unlikely, "ax"
	.type	has_tiny_cold_part.cold, @function
has_tiny_cold_part.cold:
	.cfi_startproc
	ret
END has_tiny_cold_part.cold

CASE holds_data
	leaq	0f(%rip), %rax
	movzbl	(%rax,%rdi), %eax
	ret
0:	.byte	0x90, 0xc3, 0x90, 0x90, 0x90, 0x90
END holds_data

CASE adds_to_a_label
	leaq	0f(%rip), %rcx
	xorl	%eax, %eax
	leaq	(%rcx,%rdi,2), %rcx
	jmp	*%rcx
0:	incl	%eax
	incl	%eax
	incl	%eax
	ret
END adds_to_a_label

CASE jumps_into_an_instruction
	movl	$0, %eax
	jmp	1f+1
1:	movl	$0xc0ffc0ff, %eax
	ret
END jumps_into_an_instruction

CASE skips_a_lock
	leaq	counter(%rip), %rax
	testl	%edi, %edi
	jz	0f
	lock
0:	incl	(%rax)
	movl	(%rax), %eax
	addl	$1000, %eax
	ret
END skips_a_lock

CASE moves_relative_operands
	addl	$300, counter(%rip)
	movl	counter(%rip), %eax
	ret
END moves_relative_operands
	.lcomm	counter, 4

# The flags and the red zone are live across the call, and a branch joins just after it.
CASE makes_a_syscall
	movq	$100, -8(%rsp)
	cmpl	$1, %edi
	je	0f
	movl	$110, %eax
	syscall
0:	movq	-8(%rsp), %rax
	adcl	$0, %eax
	ret
END makes_a_syscall

CASE pops_return_address
	POP	%rsi
	movl	$39, %eax
	syscall
	PUSH	%rsi
	movl	$12, %eax
	ret
END pops_return_address

CASE jumps_through_thunk
	leaq	add_seven(%rip), %r11
	jmp	thunk
END jumps_through_thunk
	.p2align 4
BEGIN thunk
	call	1f
0:	pause
	lfence
	jmp	0b
1:	.cfi_def_cfa_offset 16
	movq	%r11, (%rsp)
	ret
END thunk

CASE calls_the_debugger_hook
	movl	$13, %eax
	call	_dl_debug_state
	addl	$1000, %eax
	ret
END calls_the_debugger_hook
	.p2align 4
BEGIN _dl_debug_state
	ret
END _dl_debug_state
	.p2align 4
	WALL

	.section .note.GNU-stack, "", @progbits
