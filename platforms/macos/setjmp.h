/* Stands in for the one header of Apple's SDK that the build includes. Nothing is linked. */
typedef long jmp_buf[24];
int setjmp(jmp_buf place);
_Noreturn void longjmp(jmp_buf place, int value);
