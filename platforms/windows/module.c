/* What Microsoft's static start-up code gives every module. Released wheels have the real thing. */

#pragma section(".tls", read, write)
#pragma section(".tls$ZZZ", read, write)
#pragma section(".CRT$XCA", read)
#pragma section(".CRT$XCZ", read)
#pragma section(".CRT$XLA", read)
#pragma section(".CRT$XLZ", read)

typedef void (*Callback)(void);

/* The linker sorts the parts of a section by name, so these enclose what Rust puts between them. */
__declspec(allocate(".tls")) char first_thread_local;
__declspec(allocate(".tls$ZZZ")) char last_thread_local;
__declspec(allocate(".CRT$XCA")) const Callback before_constructors = 0;
__declspec(allocate(".CRT$XCZ")) const Callback after_constructors = 0;
__declspec(allocate(".CRT$XLA")) const Callback before_thread_callbacks = 0;
__declspec(allocate(".CRT$XLZ")) const Callback after_thread_callbacks = 0;

unsigned _tls_index;

/* The PE format's IMAGE_TLS_DIRECTORY, from which the loader sets up each thread's variables. */
const struct {
    char *start, *end;
    unsigned *index;
    const Callback *callbacks;
    unsigned zero_fill, characteristics;
} _tls_used = {
    .start = &first_thread_local,
    .end = &last_thread_local,
    .index = &_tls_index,
    .callbacks = &before_thread_callbacks + 1,
};

/* Code that uses floats names the first, and a panic names the second. Neither is read. */
int _fltused;
void *type_info_vtable __asm__("??_7type_info@@6B@");

void _initterm(const Callback *from, const Callback *to);

void run_constructors(void) { _initterm(&before_constructors, &after_constructors); }

int _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
    enum { PROCESS_ATTACH = 1 };
    if (reason == PROCESS_ATTACH) {
        run_constructors();
    }
    return 1;
}
