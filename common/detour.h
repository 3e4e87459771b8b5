// Diverts the calls of an x86-64 function to other code, while threads may be running it.
//
// A jump takes the place of one instruction near the entry, so no thread can be in the middle of
// what changes. It leads to a trampoline, which undoes the instructions before it, so that the hook
// sees a plain call. The hook calls the function through a copy of those instructions.
//
//     function:  push %rbx               trampoline:  lea 8(%rsp), %rsp     copy:  push %rbx
//                jmp trampoline                       jmp hook                     cmpb $0, ready
//         rest:  ...                                                               jmp rest
//
// Each change is one eight-byte word within a cache line, which other threads see whole.
#pragma once

#include "common/prologue.h"

// Reads code from the module that holds a function. The bytes are within one page. False if they
// are not the module's code.
typedef bool code_reader(const void *context, uint64_t address, uint8_t *bytes, size_t size);

struct function_code {
    uint64_t address;
    const uint8_t *bytes;
    size_t size;       // as its symbol has it
    size_t readable;   // which may be more, for the padding that follows
    register_set kept; // the arguments that the hook reads

    // Compilers move a function's rare paths away, and those may loop back into its prologue. With
    // no reader, such a loop goes unseen.
    code_reader *read_elsewhere;
    const void *context;
};

// So many bytes past a function's end are worth reading.
enum { DETOUR_MARGIN = 16 };

// The ways to divert a function that may be used, beside replacing an instruction of five bytes.
enum detour_freedom {
    // No thread can be in the function, so the jump may cover several instructions at its entry.
    DETOUR_ALONE = 1,

    // A jump of two bytes may lead to one of five in padding that nothing else reaches. That second
    // jump stays for good, since a thread may be about to take it.
    DETOUR_THROUGH_PADDING = 2,
};

enum detour_result {
    DETOUR_POSSIBLE,
    DETOUR_UNREADABLE, // it has no size, or has bytes that are no instructions
    DETOUR_IMMOVABLE,
};

struct detour {
    struct prologue undone;
    uint16_t site, end; // what the jump replaces, as offsets from the entry
    uint16_t padding;   // where the long jump goes, if the one at `site` is short; or 0
    bool needs_solitude;
    bool keeps_first_byte; // of a long branch, which becomes one that is always taken
};

enum detour_result detour_plan(const struct function_code *function, unsigned freedom,
                               struct detour *detour);

// Writes the copy, which will lie at `address`. Returns its size, or 0 if that is too far away.
enum { MOST_COPY_BYTES = 160 };
size_t detour_write_copy(const struct function_code *function, const struct detour *detour,
                         uint64_t address, uint8_t *code);

// A change to code.
struct code_word {
    uint64_t address, original, patched;
};

// Makes or undoes a change in `*word`, a copy of what is at its address now. It touches only the
// bytes that the change does, since words can overlap. False if those are not as it expects.
bool code_word_apply(const struct code_word *change, bool is_undone, uint64_t *word);

// These two give the changes that divert it to `trampoline`. One to the padding, if the detour has
// any, must be made first. False if the trampoline is too far away.
bool detour_site_word(const struct function_code *function, const struct detour *detour,
                      uint64_t trampoline, struct code_word *word);
bool detour_padding_word(const struct function_code *function, const struct detour *detour,
                         uint64_t trampoline, struct code_word *word);

// Writes a jump, or an instruction like it, which will lie at `address`. False if it cannot reach.
enum { JUMP = 0xe9, CALL = 0xe8, JUMP_SIZE = 5 };
bool detour_write_jump(uint8_t opcode, uint64_t address, uint64_t target, uint8_t *code);

// Where the function goes if it does nothing but jump, or 0.
uint64_t detour_follow_jump(const struct function_code *function);
