	.file	"library.c"
	.text
	.p2align 4
	.type	helper, @function
helper:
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
	.size	helper, .-helper
	.p2align 4
	.globl	library
	.type	library, @function
library:
.Ltr1:
	testb	$4, _trmask+0(%rip)
	jne	.Ltr1_enter
.Ltr1_from0:
	subq	$8, %rsp
	movq	%rdi, %rax
	xorl	%edi, %edi
	call	*%rax
	addq	$8, %rsp
	movl	%eax, %edi
	testb	$4, _trmask+0(%rip)
	jne	.Ltr1_7
	jmp	helper
.Ltr1_enter:
	pushq	.Ltrnames+20(%rip)
	call	_trentry
.Ltr1_hooked:
	jmp	.Ltr1_from0
.Ltr1_7:
	pushq	.Ltrnames+24(%rip)
	call	_trexit
	jmp	helper
	.size	library, .-library
	.section	.note.GNU-stack,"",@progbits

	.hidden	_trmask
	.section	trtools_names,"aw",@progbits
	.balign	4
.Ltrnames:
	.4byte	0x316e7274,.Ltrnames_end-.Ltrnames,3,0
	.fill	3,4,0
	.ascii	"\011library.c"
	.ascii	"\002\001\000"
	.4byte	.Ltr0_hooked-.Ltr0
	.ascii	"\006helper"
	.ascii	"\001\002\010"
	.4byte	.Ltr1_hooked-.Ltr1
	.ascii	"\007library"
	.ascii	"\004\006helper"
	.byte	0
	.balign	4
.Ltrnames_end:
