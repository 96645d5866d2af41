# The hooks. Each keeps every register but $1, and appends its event to the lane of the current CPU,
# if this thread wrote the last event there. Every other case goes to _trrecord, in C.
#
# A stub calls a hook with the stack pointer as it was at the function's entry. $1 holds the hook's
# address, or for _trjump the target. The word at 12 bytes past the return address holds the distance
# from itself to the event's slot, and the next one the distance to the hook from 12 bytes before
# the return address. The 32 bytes below the stack pointer belong to the stub.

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

.macro TR_GET register, address
.if .LPOINTER_BYTES == 8
	ld	\register, \address
.else
	lw	\register, \address
.endif
.endm

.macro TR_PUT register, address
.if .LPOINTER_BYTES == 8
	sd	\register, \address
.else
	sw	\register, \address
.endif
.endm

# Where a field of 64 bits has its low half, and an address.
.if .LBYTE_ORDER == 1234
.set .LLOW, 0
.set .LADDRESS, 0
.else
.set .LLOW, 4
.set .LADDRESS, 8 - .LPOINTER_BYTES
.endif

# In the rseq area. Linux has at most 256 CPUs on MIPS, so one byte holds the number.
.set .LCPU, 4 + 3 * .LLOW / 4
.set .LSECTION, 8 + .LADDRESS

.set .LTABLE, .Lhot_size + .Lhotpool_size

# rdhwr $3, N. Register 2 is the cycle counter, and 29 the thread pointer.
.macro TR_READ_HARDWARE number
	.word	0x7c03003b | (\number << 11)
.endm

# sync 4. A processor that has no such light barrier takes it for a full one.
.macro TR_ORDER_STORES
	.word	0x0000010f
.endm

.macro TR_ABORT part
	.word	0x0350000d
\part\()_abort:
.endm

# Clears the pointer to the sequence's description, or the kernel could follow it after dlclose.
.macro TR_LEAVE_SEQUENCE
.ifndef .Lnever_unloaded
	TR_LOAD	$4, 0
	TR_PUT	$0, .LSECTION-.LBIAS($4)
.endif
.endm

.macro TR_RETURN
	TR_LOAD	$2, 2
	TR_LOAD	$3, 3
	TR_LOAD	$4, 4
	jr	$31
	TR_OFFSET $sp, $sp, .LFRAME
.endm

# Writes the place of the event at $2, with `kind` in its lowest bits. An exit has no code address,
# and the collector ignores those bits of it.
.macro TR_PLACE kind
	TR_OFFSET $3, $sp, .LFRAME + \kind
.if .LPOINTER_BYTES == 4
	sw	$3, .Levent_place+.LLOW($2)
.if \kind == .LEXIT
	sw	$0, .Levent_place+4-.LLOW($2)
.else
.if \kind == .LJUMP
	TR_LOAD	$3, 1
	sll	$3, $3, .LSTACK_BITS - 32
.else
	sll	$3, $31, .LSTACK_BITS - 32
.endif
	sw	$3, .Levent_place+4-.LLOW($2)
.endif
.elseif \kind == .LEXIT
	sd	$3, .Levent_place($2)
.elseif (\kind == .LENTER) && .LHAS_INSERT
	dins	$3, $31, .LSTACK_BITS, 64 - .LSTACK_BITS
	sd	$3, .Levent_place($2)
.else
	sd	$3, .Levent_place($2)
.if \kind == .LJUMP
	TR_LOAD	$3, 1
.else
	move	$3, $31
.endif
	sb	$3, .Levent_place+5-3*.LLOW/4($2)
	dsrl	$3, $3, 8
	sh	$3, .Levent_place+6-6*.LLOW/4($2)
.endif
.endm

# `to_hot` is the distance from the description of the hook's sequence to _trhot.
# To save instructions, the event's word is the slot as it is, and its kind goes in the place.
.macro TR_HOOK name, kind, to_hot
	.balign	4
.if \kind == .LJUMP
	.word	.L\name\()_section - 16 - .
.else
	.word	.L\name\()_section - 4 - .
.endif
	.weak	\name
	.hidden	\name
	.type	\name, @function
\name:
	.cfi_startproc
	TR_OFFSET $sp, $sp, -.LFRAME
	.cfi_def_cfa_offset .LFRAME
	TR_SAVE	$2, 2
	TR_SAVE	$4, 4
.if \kind == .LJUMP
	TR_SAVE	$1, 1
	lw	$1, 16($31)
	TR_ADD	$1, $1, $31
	lw	$2, -16($1)
.else
	lw	$2, -4($1)
.endif
	TR_ADD	$1, $1, $2
	TR_GET	$2, \to_hot($1)
	TR_GET	$4, .Lhot_rseq+.LADDRESS($2)
	beqz	$4, .L\name\()_slow
	TR_SAVE	$3, 3
	TR_READ_HARDWARE 29
	TR_ADD	$4, $4, $3
.ifndef .Lnever_unloaded
	TR_SAVE	$4, 0
.endif
	TR_PUT	$1, .LSECTION-.LBIAS($4)
.L\name\()_start:
	TR_GET	$1, .Lhot_tid+.LADDRESS($2)
	TR_ADD	$3, $3, $1
	lbu	$1, .LCPU-.LBIAS($4)
	lw	$3, -.LBIAS($3)
	sll	$1, $1, 3
	TR_ADD	$1, $1, $2
	TR_GET	$1, .LTABLE+.Llanetable_lanes+.LADDRESS($1)
	lw	$4, .Lhot_token+.LLOW($2)
	subu	$3, $3, $4
	lw	$4, .Lpoollane_owner+.LLOW($1)
	bne	$3, $4, .L\name\()_abort
	lw	$4, .Lpoollane_cursor+.LLOW($1)
	# A buffer has 64K, so at its end the low 16 bits are zero.
	andi	$3, $4, 0xffff
	beqz	$3, .L\name\()_abort
	# Another process may have scribbled on the cursor, and must not crash this one.
	lw	$3, .LTABLE+.Llanetable_mask+.LLOW($2)
	TR_GET	$2, .LTABLE+.Llanetable_pool+.LADDRESS($2)
	and	$4, $4, $3
	lw	$3, 12($31)
	TR_ADD	$2, $2, $4
	TR_ADD	$3, $3, $31
	lw	$3, 12($3)
	sw	$3, .Levent_word($2)
	TR_PLACE \kind
	TR_READ_HARDWARE 2
	sw	$3, .Levent_time($2)
	lw	$2, .Lpoollane_epoch($1)
	srl	$3, $3, .LSHORT_EPOCH_SHIFT
	bne	$2, $3, .L\name\()_abort
	addiu	$4, $4, .Levent_size
	TR_ORDER_STORES
	sw	$4, .Lpoollane_cursor+.LLOW($1)
.L\name\()_committed:
	TR_LEAVE_SEQUENCE
	TR_RETURN

	TR_ABORT .L\name
	TR_LEAVE_SEQUENCE
.L\name\()_slow:
.if \kind == .LENTER
	move	$1, $31
.elseif \kind == .LEXIT
	move	$1, $0
.else
	TR_LOAD	$1, 1
.endif
	b	_trhook
	li	$4, \kind
	.cfi_endproc
	.size	\name, .-\name
.endm

TR_HOOK _trentry, .LENTER, 32
TR_HOOK _trexit, .LEXIT, 64
TR_HOOK _trjump, .LJUMP, 96

# Calls _trrecord, given the kind in $4 and the code address in $1. $2 to $4 are saved already.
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
	TR_RETURN
	.cfi_endproc
	.size	_trhook, .-_trhook

# See arch.h. An access is an address and a word.
	.weak	_trsequence
	.hidden	_trsequence
	.type	_trsequence, @function
_trsequence:
	.cfi_startproc
	move	$3, $31
	.cfi_register $31, $3
	bal	1f
	nop
	.word	.Lsequence_section - .
1:	lw	$2, 0($31)
	TR_ADD	$2, $2, $31
	move	$31, $3
	.cfi_restore $31
	TR_PUT	$2, .LSECTION($4)
.Lsequence_start:
2:	TR_GET	$2, 0($5)
	lw	$3, .LPOINTER_BYTES($5)
	lw	$2, 0($2)
	bne	$2, $3, .Lsequence_abort
	TR_OFFSET $5, $5, 2 * .LPOINTER_BYTES
	bne	$5, $6, 2b
	nop
3:	TR_GET	$2, 0($5)
	lw	$3, .LPOINTER_BYTES($5)
	beq	$5, $7, 4f
	TR_OFFSET $5, $5, 2 * .LPOINTER_BYTES
	b	3b
	sw	$3, 0($2)
4:	TR_ORDER_STORES
	sw	$3, 0($2)
.Lsequence_committed:
	TR_PUT	$0, .LSECTION($4)
	jr	$31
	li	$2, 1
	TR_ABORT .Lsequence
	TR_PUT	$0, .LSECTION($4)
	jr	$31
	li	$2, 0
	.cfi_endproc
	.size	_trsequence, .-_trsequence

.macro TR_WIDE value
.if .LPOINTER_BYTES == 8
	.8byte	\value
.elseif .LLOW
	.4byte	0, \value
.else
	.4byte	\value, 0
.endif
.endm

# The kernel's descriptions of the sequences. _trhot follows them, so that a hook finds both from one address.
.pushsection .data
	.balign	32
.irp part, .Lsequence, .L_trjump, .L_trexit, .L_trentry
\part\()_section:
	.8byte	0
	TR_WIDE	\part\()_start
	TR_WIDE	\part\()_committed-\part\()_start
	TR_WIDE	\part\()_abort
.endr
	.weak	_trhot
	.hidden	_trhot
	.type	_trhot, @object
	.size	_trhot, .LPOINTER_BYTES
_trhot:
	.8byte	0
.popsection

.set pop
.popsection
