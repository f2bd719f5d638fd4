/* bcryptprimitives.dll, from which Rust draws random bytes, and which wine 8 lacks. */

/* This is RtlGenRandom's name in advapi32.dll. */
_Bool SystemFunction036(char *bytes, unsigned count);

__declspec(dllexport) int ProcessPrng(char *bytes, size_t count) {
    return count == (unsigned)count && SystemFunction036(bytes, count);
}
