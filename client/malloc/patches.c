#include "client/malloc/patches.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "client/core/system.h"

enum { FIRST_CAPACITY = 512 };

struct patch {
    uintptr_t *word;
    uintptr_t value;
    bool is_read_only;
};

static bool make_room(struct patches *patches)
{
    if (patches->count < patches->capacity)
        return true;

    size_t size = patches->capacity * sizeof(struct patch);
    size_t new_size = size ? 2 * size : FIRST_CAPACITY * sizeof(struct patch);
    struct patch *items = size ? pages_resize(patches->items, size, new_size) : pages_map(new_size);
    if (!items)
        return false;
    patches->items = items;
    patches->capacity = new_size / sizeof(struct patch);
    return true;
}

void patches_add(struct patches *patches, const struct library *library, void *word,
                 uintptr_t value)
{
    int protection = library_protection(library, word);

    // A security policy may let a page of code become writable, and then not executable again.
    if (!(protection & PROT_READ) || (protection & PROT_EXEC) || !make_room(patches))
        patches->is_impossible = true;
    else
        patches->items[patches->count++] = (struct patch){word, value, protection == PROT_READ};
}

// Protects the read-only pages of the first `count` patches. Returns how many patches it got past.
static size_t protect(const struct patches *patches, size_t count, int protection)
{
    uintptr_t page_size = getauxval(AT_PAGESZ);
    uintptr_t last_page = 0;

    for (size_t i = 0; i < count; i++) {
        uintptr_t page = (uintptr_t)patches->items[i].word & ~(page_size - 1);
        if (!patches->items[i].is_read_only || page == last_page)
            continue;
        if (system_call(SYS_mprotect, page, page_size, protection) < 0 && protection != PROT_READ)
            return i;
        last_page = page;
    }
    return count;
}

bool patches_apply(struct patches *patches)
{
    size_t count = patches->count;
    size_t writable = patches->is_impossible ? 0 : protect(patches, count, PROT_READ | PROT_WRITE);
    bool is_possible = !patches->is_impossible && writable == count;

    for (size_t i = 0; is_possible && i < count; i++)
        *patches->items[i].word = patches->items[i].value;
    protect(patches, writable, PROT_READ);

    if (patches->items)
        pages_unmap(patches->items, patches->capacity * sizeof(struct patch));
    *patches = (struct patches){0};
    return is_possible;
}
