#include "daemon/analysis/select/function_name.h"

#include <ctype.h>
#include <string.h>

#include "common/text.h"
#include "daemon/base/memory.h"

static const char *const ALLOCATORS[] = {
    // C
    "malloc", "calloc", "realloc", "reallocarray", "strdup", "strndup", "__strdup", "__strndup",
    "__GI___strdup", "__GI___strndup", "[xz][mc]alloc", "[xz]realloc", "[xz]strdup", "xstrndup",
    "xmemdup", "xnmalloc", "xzalloc", "xreallocarray", "z[mc]alloc_*", "zrealloc_*", "ztry*alloc*",
    "g_malloc*", "g_realloc*", "g_try_malloc*", "g_try_realloc*", "CRYPTO_[mz]alloc",
    "CRYPTO_realloc", "ucs_[mc]alloc", "ucs_realloc", "ucs_posix_memalign*", "ucs_str*dup",
    "heaptap_named_*", "heaptap::*",
    // C++
    "operator new*", "std::*allocator*::allocate*", "__gnu_cxx::*allocator::allocate",
    "std::*::_M_allocate", "std::*__libcpp_allocate", "std::*__libcpp_operator_new",
    "std::*__allocate_at_least",
    // How HotSpot and V8 map memory
    "os::*commit_memory*", "os::*map_memory*", "v8::base::OS::Allocate",
    "v8::internal::VirtualMemory::VirtualMemory", "v8::internal::MemoryAllocator::Allocate*",
    // Rust
    "alloc::alloc::*", "<alloc::alloc::Global*", "alloc::raw_vec::*", "<alloc::raw_vec::*",
    "*__rust_*alloc*", "*__rdl_*alloc*", "*__rg_*alloc*", "std::sys::*alloc::*",
    "<* as core::alloc::*GlobalAlloc>::*", NULL};

bool function_name_is_among(const char *const *globs, const char *name)
{
    for (; *globs; globs++)
        if (text_matches(*globs, name))
            return true;
    return false;
}

bool function_name_is_allocator(const char *short_name)
{
    return function_name_is_among(ALLOCATORS, short_name);
}

bool function_name_is_start_up(const char *name)
{
    return strcmp(name, "__libc_start_call_main") == 0 || strcmp(name, "__libc_start_main") == 0 ||
           strcmp(name, "start_thread") == 0;
}

static size_t prefix_length(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

// The length of the word at `text`, within which brackets and spaces mean nothing.
static size_t word_length(const char *text)
{
    size_t length = prefix_length(text, "(anonymous namespace)") + prefix_length(text, "->");
    if (length)
        return length;

    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    if (length == 0 || length != prefix_length(text, "operator"))
        return length;

    if (text[length] == ' ')
        return length + strcspn(text + length, "(<");
    return length + (prefix_length(text + length, "()") ? 2 : strspn(text + length, "<>=-"));
}

char *function_name_shorten(const char *name)
{
    char *result = memory_copy_text(name);
    size_t length = 0;
    int depth = 0;

    // Rust's "<Type as Trait>::method" would have nothing left.
    if (name[0] == '<')
        return result;

    for (const char *next = name; *next;) {
        size_t word = word_length(next);
        size_t step = word ? word : 1;

        if (depth == 0 && prefix_length(next, "::<")) {
            step = 2; // Rust's "drop::<T>" and "slice::<impl [T]>::to_vec"
        } else if (!word && strchr("<(>)", *next)) {
            depth += strchr("<(", *next) ? 1 : -1;
        } else if (depth == 0 && *next == ' ' && next > name && next[-1] == ')') {
            step = strcspn(next, ":"); // qualifiers, such as " const"
        } else if (depth == 0 && *next == ' ' && next[1] != '<') {
            length = 0; // that was the return type
        } else if (depth == 0 && *next != ' ') {
            memcpy(result + length, next, step);
            length += step;
        }
        next += step;
    }

    if (depth != 0 || length == 0)
        memcpy(result, name, strlen(name) + 1);
    else
        result[length] = '\0';
    return result;
}
