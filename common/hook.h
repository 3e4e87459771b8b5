// Which functions of a process are to be hooked, and what their arguments mean.
#pragma once

#include "common/detour.h"
#include "common/record.h"

enum hook_shape {
    SHAPE_ALLOCATE, // returns a new block
    SHAPE_NEW,      // the same, and may throw
    SHAPE_STORE,    // as posix_memalign(): stores the block at its first argument, and returns 0
    SHAPE_STRING,   // returns a string, which is new unless the argument `size` gives a buffer
    SHAPE_FREE,
    SHAPE_REALLOCATE, // frees the old block if it returns a new one, or if the size is 0
    SHAPE_REPLACE,    // as reallocf(): frees the old block even if it fails
    SHAPE_RESIZE,     // as xallocx(): resizes in place, and returns the usable size
};

// Only integers and pointers count as arguments. Those past the sixth are on the stack.
enum { MOST_STACK_WORDS = 32, MOST_HOOK_ARGUMENTS = 6 + MOST_STACK_WORDS };

// Arguments are numbered from 1, and 0 is none. A block's size is `size` times any `count`.
struct hook_signature {
    uint8_t shape, size, count, block;
    bool is_size_narrow, is_count_narrow; // only the low 32 bits are defined
    uint8_t stack_words;                  // that its arguments may take, which a hook must pass on
    uint8_t unused;
};

enum hook_route {
    ROUTE_CAREFUL, // keeps every register, since the function's callers may rely on that
    ROUTE_WRAPPER, // through the shim's wrapper for the entry point
    ROUTE_DIRECT,  // the same, but to the shim's own malloc or free if those are not otherwise used
};

struct hook_spec {
    uint64_t address;
    uint32_t size;
    uint32_t
        checksum; // if not 0, `address` is from the base of whichever module has such code there
    struct hook_signature signature;
    uint8_t route;
    uint8_t heap;   // an index in the list's `heaps`, or MALLOC_HOOKS
    uint16_t entry; // 1 plus its row in entry_points.h, or 0 for a function that the user named
    uint32_t custom_index; // which of those it is; only the command reads this
};

enum { MOST_HOOKS = 224, MOST_HOOKED_HEAPS = 12, MALLOC_HOOKS = MOST_HOOKED_HEAPS };

struct hook_list {
    uint32_t heap_count, count;
    char heaps[MOST_HOOKED_HEAPS][HEAP_NAME_SIZE];
    struct hook_spec specs[MOST_HOOKS];
};

static_assert(sizeof(struct hook_spec) == 32, "wire size");

// Under `heaptap record --allocator`: a hook_list up to its last spec, in lower-case hex.
#define HOOKS_VARIABLE "HEAPTAP_ALLOCATORS"

// The index of the heap with this name, which is added if need be; or -1 if there is no room.
int hook_list_heap(struct hook_list *list, const char *name);

// MALLOC_HOOKS is libc.malloc.
const char *hook_heap_name(const struct hook_list *list, unsigned heap);

// Whether a heap has live figures, given a bit for each shape among its functions. One that only
// reallocates, as Lua's does, frees that way too. Beside one that allocates, that is unlikely.
static inline bool hook_shapes_can_free(unsigned shapes)
{
    return shapes & 1U << SHAPE_FREE || shapes == 1U << SHAPE_REALLOCATE;
}

bool hook_list_can_free(const struct hook_list *list, unsigned heap);

// The spec at an address, or NULL.
const struct hook_spec *hook_list_find(const struct hook_list *list, uint64_t address);

// Of a function's bytes. It is never 0.
uint32_t hook_checksum(const uint8_t *bytes, size_t size);

// The function as a detour needs it. `bytes` are its own, and `readable` counts those that follow.
struct function_code hook_function(const struct hook_spec *spec, const uint8_t *bytes,
                                   size_t readable, code_reader *read_elsewhere,
                                   const void *context);

// If a function that releases blocks were missed, they would seem to leak.
static inline bool hook_releases(const struct hook_spec *spec)
{
    return spec->signature.block;
}

// Whether its heap is not worth having without it.
static inline bool hook_is_essential(const struct hook_spec *spec)
{
    return hook_releases(spec) || spec->entry <= 1;
}

// Whether the function only jumps to another in the list, and so needs no hook.
bool hook_is_covered(const struct hook_list *list, const struct hook_spec *spec,
                     const struct function_code *function);
