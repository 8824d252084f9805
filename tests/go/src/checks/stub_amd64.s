//go:build stub

#include "textflag.h"

TEXT ·rawWrite(SB), NOSPLIT, $0-24
	MOVL $1, AX
	MOVQ fd+0(FP), DI
	MOVQ data+8(FP), SI
	MOVQ size+16(FP), DX
	SYSCALL
	RET
