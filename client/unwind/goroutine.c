#include "client/unwind/goroutine.h"

#include <string.h>

#include "client/loader/module.h"

enum {
    WORD = 8,
    CODE_WORDS = 6,
    LONGEST_PREAMBLE = 16, // finds the thread's storage, in a way that depends on the linking
    STACK_TOP = 8,         // the offset of stack.hi in Go's `g`, which cgo's own C relies on
    SMALLEST_STACK = 2048, // every goroutine's stack is aligned to this
    LARGEST_STACK = 1 << 30,
};

// The code that switches back is:
//
//     mov GOROUTINE(%rsp), %rdi
//     mov 8(%rdi), %rsi
//     sub DEPTH(%rsp), %rsi
//
// where DEPTH is the word below GOROUTINE: 40 in older versions of Go, and 0 in newer ones.
static bool is_switch_back(const uint8_t *code, unsigned *words)
{
    static const uint8_t load[] = {0x48, 0x8b, 0x7c, 0x24};
    static const uint8_t find_top[] = {0x48, 0x8b, 0x77, STACK_TOP, 0x48, 0x2b};

    if (memcmp(code, load, sizeof load) != 0)
        return false;
    int depth = (int8_t)code[sizeof load] - WORD;
    code += sizeof load + 1;
    if (depth < 0 || depth % WORD || memcmp(code, find_top, sizeof find_top) != 0)
        return false;

    code += sizeof find_top;
    *words = (unsigned)depth / WORD;
    return code[1] == 0x24 && (depth ? code[0] == 0x74 && code[2] == depth : code[0] == 0x34);
}

bool goroutine_is_switch(uintptr_t return_address, unsigned *words)
{
    struct readable readable = {0};
    uintptr_t code[CODE_WORDS];
    uintptr_t skew = return_address % WORD;
    struct loaded_module module;

    // Generated code may lie beside pages that another thread is unmapping.
    if (!module_find((void *)return_address, &module) || module.end - return_address < sizeof code)
        return false;
    for (uintptr_t i = 0; i < CODE_WORDS; i++)
        if (!readable_load(&readable, return_address - skew + i * WORD, &code[i]))
            return false;
    for (uintptr_t i = 0; i <= LONGEST_PREAMBLE; i++)
        if (is_switch_back((const uint8_t *)code + skew + i, words))
            return true;
    return false;
}

uintptr_t goroutine_enter(struct readable *readable, unsigned words, struct go_frame *frame)
{
    uintptr_t saved = frame->sp + (uintptr_t)words * WORD;
    uintptr_t depth, goroutine, top;

    if (!readable_load(readable, saved, &depth) ||
        !readable_load(readable, saved + WORD, &goroutine) ||
        !readable_load(readable, goroutine + STACK_TOP, &top) || depth > LARGEST_STACK ||
        depth >= top)
        return 0;

    // The frame pointer still points into the stack as it was before any move, and only its low
    // bits are right. It is asmcgocall's own since Go 1.21, and its caller's before that.
    uintptr_t sp = top - depth;
    uintptr_t bp = sp + (frame->bp - sp) % SMALLEST_STACK;
    if (bp == sp) {
        if (!readable_load(readable, sp, &bp))
            return 0;
        sp += WORD;
    }
    if (!readable_load(readable, sp, &frame->ip))
        return 0;
    frame->sp = sp + WORD;
    frame->bp = bp;
    return top;
}
