// SITE marks a function that must stay a frame of its own; keep() stops the compiler from
// removing an allocation or turning the call into a jump.
#pragma once

#ifdef __clang__
#define SITE __attribute__((noinline))
#else
#define SITE __attribute__((noipa))
#endif

static inline void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}
