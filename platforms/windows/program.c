/* The entry point of the Rust tests. Rust asks Windows for the arguments itself. */

void run_constructors(void);
int main(int count, char **arguments);
_Noreturn void exit(int status);

void mainCRTStartup(void) {
    run_constructors();
    exit(main(0, 0));
}
