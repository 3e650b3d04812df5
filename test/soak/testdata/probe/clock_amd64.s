#include "textflag.h"

// clock_gettime(DI clock, SI *timespec) in C's convention, with offset added to
// CLOCK_REALTIME, which is 0.
TEXT stepped<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ  ·kernelClock(SB), AX
	TESTL DI, DI
	JEQ   wall
	JMP   AX

wall:
	PUSHQ SI
	CALL  AX
	POPQ  SI
	MOVQ  ·offset(SB), CX
	MOVQ  (CX), CX
	ADDQ  CX, (SI)
	RET

TEXT ·steppedClock(SB), NOSPLIT, $0-8
	LEAQ stepped<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
