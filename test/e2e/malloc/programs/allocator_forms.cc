// Usage: allocator_forms BLOCKS. Each form allocates that many blocks of SIZE bytes in a function
// whose name it prints, and frees all but one. No block is freed until all are allocated, since a
// reused address would hide a missed free. -DJEMALLOC, -DTCMALLOC or -DMIMALLOC adds that
// allocator's own forms. As a plugin, it is entered at run_forms().
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <string>
#include <vector>

#include "site.h"

constexpr size_t SIZE = 256;
constexpr std::align_val_t ALIGNED{64};
using std::nothrow;

struct Form {
    const char *name;
    void *(*allocate)();
    void (*release)(void *);
    std::vector<void *> blocks;
};

static std::vector<Form> forms;

#define FORM(name, allocation, release) \
    extern "C" SITE void *form_##name() \
    {                                   \
        return keep(allocation);        \
    }                                   \
    static Form &added_##name =         \
        forms.emplace_back(Form{"form_" #name, form_##name, [](void *p) { release; }, {}});

static void *stored(int (*allocate)(void **, size_t, size_t))
{
    void *block = nullptr;
    return allocate(&block, 64, SIZE) == 0 ? block : nullptr;
}

static const std::string text(SIZE - 1, 'x');
static void *(*volatile new_in_data)(size_t) = operator new;
static void (*volatile delete_in_data)(void *) = operator delete;

// clang-format off
FORM(malloc, malloc(SIZE), free(p))
FORM(calloc, calloc(2, SIZE / 2), free(p))
FORM(realloc, realloc(keep(nullptr), SIZE), free(p))
FORM(reallocarray, reallocarray(nullptr, 2, SIZE / 2), free(p))
FORM(aligned_alloc, aligned_alloc(64, SIZE), free(p))
FORM(memalign, memalign(64, SIZE), free(p))
FORM(posix_memalign, stored(posix_memalign), free(p))
FORM(strdup, strdup(text.c_str()), free(p))
FORM(strndup, strndup(text.c_str(), 2 * SIZE), free(p))

FORM(pointers, new_in_data(SIZE), delete_in_data(p))
FORM(new, operator new(SIZE), operator delete(p))
FORM(sized, operator new(SIZE), operator delete(p, SIZE))
FORM(nothrow, operator new(SIZE, nothrow), operator delete(p, nothrow))
FORM(aligned, operator new(SIZE, ALIGNED), operator delete(p, ALIGNED))
FORM(aligned_sized, operator new(SIZE, ALIGNED), operator delete(p, SIZE, ALIGNED))
FORM(aligned_nothrow, operator new(SIZE, ALIGNED, nothrow), operator delete(p, ALIGNED, nothrow))
FORM(array, operator new[](SIZE), operator delete[](p))
FORM(array_sized, operator new[](SIZE), operator delete[](p, SIZE))
FORM(array_nothrow, operator new[](SIZE, nothrow), operator delete[](p, nothrow))
FORM(array_aligned, operator new[](SIZE, ALIGNED), operator delete[](p, ALIGNED))
FORM(array_aligned_sized, operator new[](SIZE, ALIGNED), operator delete[](p, SIZE, ALIGNED))
FORM(array_aligned_nothrow, operator new[](SIZE, ALIGNED, nothrow),
     operator delete[](p, ALIGNED, nothrow))

#if defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
FORM(mallocx, mallocx(SIZE, 0), dallocx(p, 0))
FORM(mallocx_zero, mallocx(SIZE, MALLOCX_ZERO), sdallocx(p, SIZE, 0))
FORM(mallocx_free, mallocx(SIZE, 0), free(p))
#elif defined(TCMALLOC)
#include <gperftools/tcmalloc.h>
extern "C" void cfree(void *);
FORM(tc_malloc, tc_malloc(SIZE), tc_free(p))
FORM(tc_skip, tc_malloc_skip_new_handler(SIZE), tc_free_sized(p, SIZE))
FORM(tc_calloc, tc_calloc(2, SIZE / 2), tc_cfree(p))
FORM(tc_realloc, tc_realloc(nullptr, SIZE), keep(tc_realloc(p, 0)))
FORM(tc_memalign, tc_memalign(64, SIZE), cfree(p))
FORM(tc_posix_memalign, stored(tc_posix_memalign), free(p))
FORM(tc_new, tc_new(SIZE), tc_delete(p))
FORM(tc_newarray, tc_newarray_nothrow(SIZE, nothrow), tc_deletearray_sized(p, SIZE))
FORM(tc_new_aligned, tc_new_aligned(SIZE, ALIGNED), tc_delete_aligned(p, ALIGNED))
#elif defined(MIMALLOC)
#include <mimalloc.h>
FORM(mi_malloc, mi_malloc(SIZE), mi_free(p))
FORM(mi_small, mi_malloc_small(SIZE), mi_cfree(p))
FORM(mi_zalloc, mi_zalloc(SIZE), mi_free_size(p, SIZE))
FORM(mi_calloc, mi_calloc(2, SIZE / 2), free(p))
FORM(mi_mallocn, mi_mallocn(2, SIZE / 2), mi_free(p))
FORM(mi_realloc, mi_realloc(nullptr, SIZE), mi_free(p))
FORM(mi_reallocf, mi_reallocf(nullptr, SIZE), mi_free(p))
FORM(mi_recalloc, mi_recalloc(nullptr, 2, SIZE / 2), mi_free(p))
FORM(mi_aligned, mi_malloc_aligned(SIZE, 64), mi_free_aligned(p, 64))
FORM(mi_zalloc_aligned, mi_zalloc_aligned(SIZE, 64), mi_free_size_aligned(p, SIZE, 64))
FORM(mi_calloc_aligned, mi_calloc_aligned(2, SIZE / 2, 64), mi_free(p))
FORM(mi_realloc_aligned, mi_realloc_aligned(nullptr, SIZE, 64), mi_free(p))
FORM(mi_aligned_alloc, mi_aligned_alloc(64, SIZE), mi_free(p))
FORM(mi_posix_memalign, stored(mi_posix_memalign), mi_free(p))
FORM(mi_strdup, mi_strdup(text.c_str()), mi_free(p))
FORM(mi_strndup, mi_strndup(text.c_str(), 2 * SIZE), mi_free(p))
FORM(mi_new, mi_new(SIZE), mi_free(p))
FORM(mi_new_n, mi_new_n(2, SIZE / 2), mi_free(p))
FORM(mi_new_nothrow, mi_new_nothrow(SIZE), mi_free(p))
FORM(mi_new_realloc, mi_new_realloc(nullptr, SIZE), mi_free(p))
#endif
// clang-format on

extern "C" void run_forms(size_t count)
{
    for (Form &form : forms) {
        puts(form.name);
        while (form.blocks.size() < count)
            form.blocks.push_back(form.allocate());
    }
    for (Form &form : forms)
        for (size_t i = 1; i < count; i++)
            form.release(form.blocks[i]);
}

// With a second argument, it first prints a line and waits for the end of its input.
int main(int argc, char **argv)
{
    if (argc > 2 && puts("ready") >= 0 && fflush(stdout) == 0)
        getchar();
    run_forms(atoi(argv[1]));
}
