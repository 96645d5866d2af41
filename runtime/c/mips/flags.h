/* The hooks save only the general registers, hi and lo, and are not compressed code. */
-mno-mips16 -mno-micromips -mno-dsp -mno-dspr2 -mno-msa
#ifndef __clang__
/* gcc would otherwise be free to keep integers in the floating-point registers. */
#define TWO(a, b) -ffixed-$f##a -ffixed-$f##b
#define TEN(t) TWO(t##0, t##1) TWO(t##2, t##3) TWO(t##4, t##5) TWO(t##6, t##7) TWO(t##8, t##9)
TEN() TEN(1) TEN(2) TWO(30, 31)
#endif
