	.file	"program.c"
	.text
	.p2align 4
	.globl	leaf
	.type	leaf, @function
leaf:
.Ltr0:
	testb	$2, _trmask+0(%rip)
	jne	.Ltr0_enter
.Ltr0_from0:
	leal	1(%rdi), %eax
	testb	$2, _trmask+0(%rip)
	jne	.Ltr0_2
	ret
.Ltr0_enter:
	pushq	.Ltrnames+16(%rip)
	call	_trentry
.Ltr0_hooked:
	jmp	.Ltr0_from0
.Ltr0_2:
	pushq	.Ltrnames+16(%rip)
	call	_trexit
	ret
	.size	leaf, .-leaf
	.p2align 4
	.globl	by_name
	.type	by_name, @function
by_name:
.Ltr1:
	testb	$4, _trmask+0(%rip)
	jne	.Ltr1_enter
.Ltr1_from0:
	testb	$4, _trmask+0(%rip)
	jne	.Ltr1_1
	jmp	leaf@PLT
.Ltr1_enter:
	pushq	.Ltrnames+20(%rip)
	call	_trentry
.Ltr1_hooked:
	jmp	.Ltr1_from0
.Ltr1_1:
	pushq	.Ltrnames+24(%rip)
	call	_trexit
	jmp	leaf@PLT
	.size	by_name, .-by_name
	.p2align 4
	.globl	by_pointer
	.type	by_pointer, @function
by_pointer:
.Ltr2:
	testb	$8, _trmask+0(%rip)
	jne	.Ltr2_enter
.Ltr2_from0:
	movq	%rdi, %rax
	movl	%esi, %edi
	testb	$8, _trmask+0(%rip)
	jne	.Ltr2_3
	jmp	*%rax
.Ltr2_enter:
	pushq	.Ltrnames+28(%rip)
	call	_trentry
.Ltr2_hooked:
	jmp	.Ltr2_from0
.Ltr2_3:
	pushq	%rax
	pushq	.Ltrnames+28(%rip)
	call	_trjump
	jmp	*%rax
	.size	by_pointer, .-by_pointer
	.p2align 4
	.globl	work
	.type	work, @function
work:
.Ltr3:
	testb	$16, _trmask+0(%rip)
	jne	.Ltr3_enter
.Ltr3_from0:
	pushq	%rbp
	movl	%edi, %ebp
	pushq	%rbx
	subq	$8, %rsp
	call	by_name@PLT
	movq	leaf@GOTPCREL(%rip), %rdi
	movl	%ebp, %esi
	movl	%eax, %ebx
	call	by_pointer@PLT
	addq	$8, %rsp
	addl	%ebx, %eax
	popq	%rbx
	popq	%rbp
	testb	$16, _trmask+0(%rip)
	jne	.Ltr3_14
	ret
.Ltr3_enter:
	pushq	.Ltrnames+32(%rip)
	call	_trentry
.Ltr3_hooked:
	jmp	.Ltr3_from0
.Ltr3_14:
	pushq	.Ltrnames+32(%rip)
	call	_trexit
	ret
	.size	work, .-work
	.p2align 4
	.globl	spawn
	.type	spawn, @function
spawn:
.Ltr4:
	testb	$32, _trmask+0(%rip)
	jne	.Ltr4_enter
.Ltr4_from0:
	subq	$8, %rsp
	call	_trvfork
	call	vfork@PLT
	call	_trspawned
	testl	%eax, %eax
	je	.L11
	addq	$8, %rsp
	testb	$32, _trmask+0(%rip)
	jne	.Ltr4_6
	ret
	.p2align 4,,10
	.p2align 3
.L11:
	movl	$-1, %edi
	call	leaf@PLT
	movl	%eax, %edi
	call	_exit@PLT
.Ltr4_enter:
	pushq	.Ltrnames+36(%rip)
	call	_trentry
.Ltr4_hooked:
	jmp	.Ltr4_from0
.Ltr4_6:
	pushq	.Ltrnames+36(%rip)
	call	_trexit
	ret
	.size	spawn, .-spawn
	.section	.note.GNU-stack,"",@progbits

	.hidden	_trmask
	.section	trtools_names,"aw",@progbits
	.balign	4
.Ltrnames:
	.4byte	0x316e7274,.Ltrnames_end-.Ltrnames,6,0
	.fill	6,4,0
	.ascii	"\011program.c"
	.ascii	"\001\001\000"
	.4byte	.Ltr0_hooked-.Ltr0
	.ascii	"\004leaf"
	.ascii	"\001\002\000"
	.4byte	.Ltr1_hooked-.Ltr1
	.ascii	"\007by_name"
	.ascii	"\004\004leaf"
	.ascii	"\001\003\000"
	.4byte	.Ltr2_hooked-.Ltr2
	.ascii	"\012by_pointer"
	.ascii	"\001\004\010"
	.4byte	.Ltr3_hooked-.Ltr3
	.ascii	"\004work"
	.ascii	"\001\005\010"
	.4byte	.Ltr4_hooked-.Ltr4
	.ascii	"\005spawn"
	.byte	0
	.balign	4
.Ltrnames_end:
