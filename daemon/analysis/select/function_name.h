// What can be told from a function's name.
#pragma once

#include <stdbool.h>

// A demangled C++ or Rust name with no return type, template arguments or parameters:
// "void a::b<int>::c(long) const" gives "a::b::c". The caller frees it.
char *function_name_shorten(const char *name);

// Whether a shortened name is that of a well-known function that allocates only for its caller.
bool function_name_is_allocator(const char *short_name);

// Whether it is the C library's caller of main() or of a thread's function, as in every stack.
bool function_name_is_start_up(const char *name);

// Whether a glob in one of heaptap's own lists matches. The list ends with NULL.
bool function_name_is_among(const char *const *globs, const char *name);
