// How to get from a frame to its caller's, on x86-64, in a form that takes a few instructions to
// apply. The frame's address (CFA) is the stack pointer before the call that made it, and the
// return address lies just below that.
#pragma once

#include <stdint.h>

enum rule_kind {
    RULE_PLAIN,     // CFA = sp + cfa_words; a saved bp lies within the frame
    RULE_FROM_SP,   // the same, but the saved bp may lie below sp
    RULE_FROM_BP,   // CFA = bp + cfa_words
    RULE_REALIGNED, // CFA = *(bp + bp_words), and the caller's bp = *bp
    RULE_SIGNAL,    // sp points at the interrupted thread's ucontext_t
    RULE_OUTERMOST,
    RULE_NO_DATA, // there is no unwind data; a frame pointer may still lead on
    RULE_TO_GO,   // the caller is on a goroutine's stack; cfa_words is as in goroutine.h
    RULE_COMPLEX, // the step takes more registers than a cached walk has
    RULE_HUGE,    // as RULE_FROM_SP; this and each kind after it add 65,536 words
};

struct rule {
    uint16_t cfa_words;
    int8_t bp_words; // the caller's bp is saved at CFA + bp_words; 0 if bp is unchanged
    uint8_t kind;
};

// Works out the rule at `address`, which is inside an instruction. For an unwinder job.
struct rule rule_learn(uintptr_t address);
