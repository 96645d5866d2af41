	.file	1 "program.c"
	.section .mdebug.abi32
	.previous
	.nan	legacy
	.module	fp=xx
	.module	nooddspreg
	.module	arch=mips32r2
	.abicalls
	.text
	.align	2
	.globl	leaf
	.set	nomips16
	.set	nomicromips
	.ent	leaf
	.type	leaf, @function
leaf:
$Ltr0:
	.frame	$sp,0,$31		# vars= 0, regs= 0/0, args= 0, gp= 0
	.mask	0x00000000,0
	.fmask	0x00000000,0
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr0_mask)-($Ltr0_linked))($31)
$Ltr0_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr0_mask)-($Ltr0_linked))($1)
	andi	$1, $1, 2
	beqz	$1, $Ltr0_begun
	move	$31, $24
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
$Ltr0_hooked:
	move	$31, $24
	b	$Ltr0_begun
	nop
	.word	.Ltrnames+16-.
	.word	_trentry+28-.
$Ltr0_mask:
	.word	_trmask+0-.
$Ltr0_begun:
	.set	pop
	.set	noreorder
	.set	nomacro
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr0_6_mask)-($Ltr0_6_linked))($31)
$Ltr0_6_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr0_6_mask)-($Ltr0_6_linked))($1)
	andi	$1, $1, 2
	bnez	$1, $Ltr0_6
	move	$31, $24
	.set	pop
	jr	$31
	addiu	$2,$4,1
	.set	push
	.set	noreorder
	.set	noat
$Ltr0_6:
	addiu	$2,$4,1
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
	move	$31, $24
	jr	$31
	nop
	.word	.Ltrnames+16-.
	.word	_trexit+28-.
$Ltr0_6_mask:
	.word	_trmask+0-.
	.set	pop

	.set	macro
	.set	reorder
	.end	leaf
	.size	leaf, .-leaf
	.align	2
	.globl	by_name
	.set	nomips16
	.set	nomicromips
	.ent	by_name
	.type	by_name, @function
by_name:
$Ltr1:
	.frame	$sp,0,$31		# vars= 0, regs= 0/0, args= 0, gp= 0
	.mask	0x00000000,0
	.fmask	0x00000000,0
	.set	noreorder
	.cpload	$25
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr1_mask)-($Ltr1_linked))($31)
$Ltr1_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr1_mask)-($Ltr1_linked))($1)
	andi	$1, $1, 4
	beqz	$1, $Ltr1_begun
	move	$31, $24
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
$Ltr1_hooked:
	move	$31, $24
	b	$Ltr1_begun
	nop
	.word	.Ltrnames+20-.
	.word	_trentry+28-.
$Ltr1_mask:
	.word	_trmask+0-.
$Ltr1_begun:
	.set	pop
	.set	nomacro
	lw	$25,%got(leaf)($28)
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr1_10_mask)-($Ltr1_10_linked))($31)
$Ltr1_10_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr1_10_mask)-($Ltr1_10_linked))($1)
	andi	$1, $1, 4
	bnez	$1, $Ltr1_10
	move	$31, $24
	.set	pop
	.reloc	1f,R_MIPS_JALR,leaf
1:	jr	$25
	nop
	.set	push
	.set	noreorder
	.set	noat
$Ltr1_10:
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
	move	$31, $24
	jr	$25
	nop
	.word	.Ltrnames+24-.
	.word	_trexit+28-.
$Ltr1_10_mask:
	.word	_trmask+0-.
	.set	pop

	.set	macro
	.set	reorder
	.end	by_name
	.size	by_name, .-by_name
	.align	2
	.globl	by_pointer
	.set	nomips16
	.set	nomicromips
	.ent	by_pointer
	.type	by_pointer, @function
by_pointer:
$Ltr2:
	.frame	$sp,0,$31		# vars= 0, regs= 0/0, args= 0, gp= 0
	.mask	0x00000000,0
	.fmask	0x00000000,0
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr2_mask)-($Ltr2_linked))($31)
$Ltr2_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr2_mask)-($Ltr2_linked))($1)
	andi	$1, $1, 8
	beqz	$1, $Ltr2_begun
	move	$31, $24
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
$Ltr2_hooked:
	move	$31, $24
	b	$Ltr2_begun
	nop
	.word	.Ltrnames+28-.
	.word	_trentry+28-.
$Ltr2_mask:
	.word	_trmask+0-.
$Ltr2_begun:
	.set	pop
	.set	noreorder
	.set	nomacro
	move	$25,$4
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr2_7_mask)-($Ltr2_7_linked))($31)
$Ltr2_7_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr2_7_mask)-($Ltr2_7_linked))($1)
	andi	$1, $1, 8
	bnez	$1, $Ltr2_7
	move	$31, $24
	.set	pop
	jr	$25
	move	$4,$5
	.set	push
	.set	noreorder
	.set	noat
$Ltr2_7:
	move	$4,$5
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	move	$1, $25
	move	$31, $24
	jr	$25
	nop
	.word	.Ltrnames+28-.
	.word	_trjump+28-.
$Ltr2_7_mask:
	.word	_trmask+0-.
	.set	pop

	.set	macro
	.set	reorder
	.end	by_pointer
	.size	by_pointer, .-by_pointer
	.align	2
	.globl	work
	.set	nomips16
	.set	nomicromips
	.ent	work
	.type	work, @function
work:
$Ltr3:
	.frame	$sp,32,$31		# vars= 0, regs= 2/0, args= 16, gp= 8
	.mask	0x80010000,-4
	.fmask	0x00000000,0
	.set	noreorder
	.cpload	$25
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr3_mask)-($Ltr3_linked))($31)
$Ltr3_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr3_mask)-($Ltr3_linked))($1)
	andi	$1, $1, 16
	beqz	$1, $Ltr3_begun
	move	$31, $24
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
$Ltr3_hooked:
	move	$31, $24
	b	$Ltr3_begun
	nop
	.word	.Ltrnames+32-.
	.word	_trentry+28-.
$Ltr3_mask:
	.word	_trmask+0-.
$Ltr3_begun:
	.set	pop
	.set	nomacro
	addiu	$sp,$sp,-32
	lw	$25,%got(by_name)($28)
	sw	$31,28($sp)
	sw	$16,24($sp)
	.cprestore	16
	.reloc	1f,R_MIPS_JALR,by_name
1:	jalr	$25
	move	$16,$4

	move	$5,$16
	lw	$28,16($sp)
	lw	$4,%got(leaf)($28)
	lw	$25,%got(by_pointer)($28)
	.reloc	1f,R_MIPS_JALR,by_pointer
1:	jalr	$25
	move	$16,$2

	lw	$31,28($sp)
	addu	$2,$16,$2
	lw	$16,24($sp)
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr3_27_mask)-($Ltr3_27_linked))($31)
$Ltr3_27_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr3_27_mask)-($Ltr3_27_linked))($1)
	andi	$1, $1, 16
	bnez	$1, $Ltr3_27
	move	$31, $24
	.set	pop
	jr	$31
	addiu	$sp,$sp,32
	.set	push
	.set	noreorder
	.set	noat
$Ltr3_27:
	addiu	$sp,$sp,32
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
	move	$31, $24
	jr	$31
	nop
	.word	.Ltrnames+32-.
	.word	_trexit+28-.
$Ltr3_27_mask:
	.word	_trmask+0-.
	.set	pop

	.set	macro
	.set	reorder
	.end	work
	.size	work, .-work
	.align	2
	.globl	spawn
	.set	nomips16
	.set	nomicromips
	.ent	spawn
	.type	spawn, @function
spawn:
$Ltr4:
	.frame	$sp,32,$31		# vars= 0, regs= 1/0, args= 16, gp= 8
	.mask	0x80000000,-4
	.fmask	0x00000000,0
	.set	noreorder
	.cpload	$25
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr4_mask)-($Ltr4_linked))($31)
$Ltr4_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr4_mask)-($Ltr4_linked))($1)
	andi	$1, $1, 32
	beqz	$1, $Ltr4_begun
	move	$31, $24
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
$Ltr4_hooked:
	move	$31, $24
	b	$Ltr4_begun
	nop
	.word	.Ltrnames+36-.
	.word	_trentry+28-.
$Ltr4_mask:
	.word	_trmask+0-.
$Ltr4_begun:
	.set	pop
	.set	nomacro
	addiu	$sp,$sp,-32
	lw	$25,%call16(vfork)($28)
	.cprestore	16
	sw	$31,28($sp)
	.reloc	1f,R_MIPS_JALR,vfork
1:	jalr	$25
	nop

	beq	$2,$0,$L11
	lw	$28,16($sp)

	lw	$31,28($sp)
	.set	push
	.set	noreorder
	.set	noat
	move	$24, $31
	.word	0x04100000
	lw	$1, %lo(($Ltr4_18_mask)-($Ltr4_18_linked))($31)
$Ltr4_18_linked:
	addu	$1, $1, $31
	lbu	$1, %lo(($Ltr4_18_mask)-($Ltr4_18_linked))($1)
	andi	$1, $1, 32
	bnez	$1, $Ltr4_18
	move	$31, $24
	.set	pop
	jr	$31
	addiu	$sp,$sp,32
	.set	push
	.set	noreorder
	.set	noat
$Ltr4_18:
	addiu	$sp,$sp,32
	move	$24, $31
	.word	0x04100000
	lw	$1, 28($31)
	addu	$1, $1, $31
	jalr	$1
	nop
	move	$31, $24
	jr	$31
	nop
	.word	.Ltrnames+36-.
	.word	_trexit+28-.
$Ltr4_18_mask:
	.word	_trmask+0-.
	.set	pop

$L11:
	lw	$25,%got(leaf)($28)
	.reloc	1f,R_MIPS_JALR,leaf
1:	jalr	$25
	li	$4,-1			# 0xffffffffffffffff

	lw	$28,16($sp)
	lw	$25,%call16(_exit)($28)
	.reloc	1f,R_MIPS_JALR,_exit
1:	jalr	$25
	move	$4,$2

	.set	macro
	.set	reorder
	.end	spawn
	.size	spawn, .-spawn
	.section	.note.GNU-stack,"",@progbits

	.hidden	_trmask
	.section	trtools_names,"aw",@progbits
	.balign	4
.Ltrnames:
	.4byte	0x316e7274,.Ltrnames_end-.Ltrnames,6,1
	.fill	6,4,0
	.ascii	"\000"
	.ascii	"\001\001\000"
	.4byte	($Ltr0_hooked)-($Ltr0)
	.ascii	"\004leaf"
	.ascii	"\001\002\000"
	.4byte	($Ltr1_hooked)-($Ltr1)
	.ascii	"\007by_name"
	.ascii	"\004\004leaf"
	.ascii	"\001\003\000"
	.4byte	($Ltr2_hooked)-($Ltr2)
	.ascii	"\012by_pointer"
	.ascii	"\001\004\037"
	.4byte	($Ltr3_hooked)-($Ltr3)
	.ascii	"\004work"
	.ascii	"\001\005\037"
	.4byte	($Ltr4_hooked)-($Ltr4)
	.ascii	"\005spawn"
	.byte	0
	.balign	4
.Ltrnames_end:
