"""C for a host whose allocator refuses the tracer once `allowed` requests are used up."""

REFUSING_ALLOCATOR = """
extern void *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static _Atomic long allowed = 1L << 40;
static int refuses(void *caller) {
    Dl_info from;
    return dladdr(caller, &from) && strstr(from.dli_fname, "liblaunchtrace.so") && allowed-- <= 0;
}
void *calloc(size_t n, size_t size) {
    return refuses(__builtin_return_address(0)) ? NULL : __libc_calloc(n, size);
}
void *realloc(void *old, size_t size) {
    return refuses(__builtin_return_address(0)) ? NULL : __libc_realloc(old, size);
}
"""
