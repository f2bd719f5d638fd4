/* MuJoCo's error handler must not return, so it jumps out. Rust cannot call setjmp itself. */

#include <setjmp.h>

/* Returns 0 after body(context, exit) has returned, or 1 if it called paceline_escape(exit). */
int paceline_try(void (*body)(void *, void *), void *context) {
    jmp_buf exit;
    if (setjmp(exit)) {
        return 1;
    }
    body(context, &exit);
    return 0;
}

void paceline_escape(void *exit) { longjmp(*(jmp_buf *)exit, 1); }
