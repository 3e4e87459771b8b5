/* The inline tests that come before two of the calls in <heaptap/heap_profile.h>, which includes
 * this. The functions keep their addresses in the library. */
#ifndef HEAPTAP_INLINE_HEAP_PROFILE_H
#define HEAPTAP_INLINE_HEAP_PROFILE_H

#define HEAPTAP_INLINE \
    extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __artificial__))

/* Compilers do not fold an atomic load into the instruction that uses it. On x86-64 a plain one is
 * as good. */
HEAPTAP_INLINE bool heaptap_inline_is_awake(const uint32_t *word)
{
#if defined(__x86_64__) && defined(__GCC_ASM_FLAG_OUTPUTS__)
    bool is_awake;
    __asm__ __volatile__("cmp{l $0, (%1)| dword ptr [%1], 0}" : "=@ccne"(is_awake) : "r"(word));
    return is_awake;
#else
    return __atomic_load_n(word, __ATOMIC_RELAXED) != 0;
#endif
}

HEAPTAP_INLINE bool heaptap_inline_admits(const uint64_t *const *place, uint64_t id)
{
    const uint64_t *filter;

#if defined(__x86_64__) && defined(__GCC_ASM_FLAG_OUTPUTS__)
    bool admits;
    __asm__ __volatile__("mov {(%1), %0|%0, [%1]}" : "=r"(filter) : "r"(place));
    __asm__ __volatile__("imul {8(%2), %1|%1, [%2+8]}\n\t"
                         "mul{q (%2)| qword ptr [%2]}\n\t"
                         "cmp{b $1, %c3(%2,%%rdx)| byte ptr [%2+rdx+%c3], 1}"
                         : "=@ccne"(admits), "+&a"(id)
                         : "r"(filter), "i"(HEAPTAP_FILTER_CELLS)
                         : "rdx");
    return admits;
#else
    filter = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    uint64_t cell = id * __atomic_load_n(filter + 1, __ATOMIC_RELAXED);
    cell = __extension__(uint64_t)(
        (unsigned __int128)cell * __atomic_load_n(filter, __ATOMIC_RELAXED) >> 64);
    return __atomic_load_n((const uint8_t *)filter + HEAPTAP_FILTER_CELLS + cell,
                           __ATOMIC_RELAXED) != 1;
#endif
}

#if defined(__OPTIMIZE__) && !defined(HEAPTAP_NO_INLINE)

#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 6
#define HEAPTAP_DIRECT __attribute__((__noplt__))
#else
#define HEAPTAP_DIRECT
#endif

/* These do what the two functions do in the library. */
HEAPTAP_DIRECT uint64_t heaptap_inline_allocated(uint32_t heap_id, uint64_t alloc_id,
                                                 uint64_t size);
HEAPTAP_DIRECT void heaptap_inline_freed(uint32_t heap_id, uint64_t alloc_id);

HEAPTAP_INLINE bool AHeapProfile_reportAllocation(uint32_t heap_id, uint64_t alloc_id,
                                                  uint64_t size)
{
    return __builtin_expect(heaptap_inline_is_awake(heaptap_inline_word), 1) &&
           heaptap_inline_allocated(heap_id, alloc_id, size);
}

HEAPTAP_INLINE void AHeapProfile_reportFree(uint32_t heap_id, uint64_t alloc_id)
{
    if (__builtin_expect(heaptap_inline_admits(heaptap_inline_filter, alloc_id), 0))
        heaptap_inline_freed(heap_id, alloc_id);
}

#undef HEAPTAP_DIRECT
#endif

#undef HEAPTAP_INLINE
#endif
