# The hooks. Each keeps every register but $1, and passes its event to _trrecord.
#
# A stub calls a hook with the stack pointer as it was at the function's entry, and for _trjump
# with the target in $1. The word at 12 bytes past the return address holds the distance from
# itself to the event's slot. The 32 bytes below the stack pointer belong to the stub.

.pushsection .text
.set push
.set noreorder
.set noat
.set nomips16
.set nomicromips

# The frame, from the bottom: o32's 16 bytes for arguments, 24 places for registers, and the
# stub's 32 bytes.
.set .LFRAME, 16 + 24 * .LREGISTER_BYTES + 32

.macro TR_SAVE register, place
.if .LREGISTER_BYTES == 8
	sd	\register, 16 + 8 * \place($sp)
.else
	sw	\register, 16 + 4 * \place($sp)
.endif
.endm

.macro TR_LOAD register, place
.if .LREGISTER_BYTES == 8
	ld	\register, 16 + 8 * \place($sp)
.else
	lw	\register, 16 + 4 * \place($sp)
.endif
.endm

# Saves a register and tells unwinders where, as the stub may keep its return address in it.
.macro TR_KEEP register, place
	TR_SAVE	\register, \place
	.cfi_rel_offset \register, 16 + .LREGISTER_BYTES * \place
.endm

.macro TR_EACH action
	\action	$2, 2
	\action	$3, 3
	\action	$5, 5
	\action	$6, 6
	\action	$7, 7
	\action	$8, 8
	\action	$9, 9
	\action	$10, 10
	\action	$11, 11
	\action	$12, 12
	\action	$13, 13
	\action	$14, 14
	\action	$15, 15
	\action	$24, 16
	\action	$25, 17
	\action	$28, 18
	\action	$31, 19
.endm

.macro TR_ADD to, one, other
.if .LPOINTER_BYTES == 8
	daddu	\to, \one, \other
.else
	addu	\to, \one, \other
.endif
.endm

.macro TR_OFFSET to, from, bytes
.if .LPOINTER_BYTES == 8
	daddiu	\to, \from, \bytes
.else
	addiu	\to, \from, \bytes
.endif
.endm

# `code` is the register whose address goes in the event.
.macro TR_HOOK name, kind, code
	.weak	\name
	.hidden	\name
	.type	\name, @function
	.balign	4
\name:
	.cfi_startproc
	TR_OFFSET $sp, $sp, -.LFRAME
	.cfi_def_cfa_offset .LFRAME
	TR_SAVE	$4, 4
.ifnc \code, $1
	move	$1, \code
.endif
	b	_trhook
	li	$4, \kind
	.cfi_endproc
	.size	\name, .-\name
.endm

TR_HOOK _trentry, .LENTER, $31
TR_HOOK _trexit, .LEXIT, $0
TR_HOOK _trjump, .LJUMP, $1

.type _trhook, @function
_trhook:
	.cfi_startproc
	.cfi_def_cfa_offset .LFRAME
	TR_EACH	TR_KEEP
.if .LHAS_HI_LO
	mfhi	$2
	mflo	$3
	TR_SAVE	$2, 20
	TR_SAVE	$3, 21
.endif
	lw	$2, 12($31)
	TR_ADD	$2, $2, $31
.if .LBYTE_ORDER == 1234
	lw	$3, 12($2)
	addu	$4, $4, $3
.else
	# Slots are little-endian everywhere.
.irp byte, 0, 1, 2, 3
	lbu	$3, 12 + \byte($2)
	sll	$3, $3, 8 * \byte
	addu	$4, $4, $3
.endr
.endif
	TR_OFFSET $5, $sp, .LFRAME
	TR_OFFSET $7, $sp, 16
	bal	1f
	move	$6, $1
	.word	_trrecord - .
1:	lw	$25, 0($31)
	TR_ADD	$25, $25, $31
	jalr	$25
	nop
.if .LHAS_HI_LO
	TR_LOAD	$2, 20
	TR_LOAD	$3, 21
	mthi	$2
	mtlo	$3
.endif
	TR_EACH	TR_LOAD
	TR_LOAD	$4, 4
	jr	$31
	TR_OFFSET $sp, $sp, .LFRAME
	.cfi_endproc
	.size	_trhook, .-_trhook

.set pop
.popsection
