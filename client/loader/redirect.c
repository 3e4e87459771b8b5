#include "client/loader/redirect.h"

#include <string.h>
#include <sys/auxv.h>

#include "client/base/pages.h"
#include "client/loader/module.h"

#ifdef __x86_64__
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, GOT_SLOT = R_X86_64_GLOB_DAT, DATA_SLOT = R_X86_64_64 };
#else
enum {
    CALL_SLOT = R_AARCH64_JUMP_SLOT,
    GOT_SLOT = R_AARCH64_GLOB_DAT,
    DATA_SLOT = R_AARCH64_ABS64
};
#endif

enum { FIRST_CAPACITY = 512 };

struct patch {
    uintptr_t *word;
    uintptr_t value;
    bool is_read_only;
};

struct redirection {
    redirection_planner *plan;
    const struct replacement *replacements; // for redirect_by_name()
    reference_chooser *choose;
    const void *only; // an address in the one module whose references count, or NULL

    struct patch *items;
    size_t count, capacity;
    bool is_impossible;
};

static bool make_room(struct redirection *redirection)
{
    if (redirection->count < redirection->capacity)
        return true;

    size_t size = redirection->capacity * sizeof(struct patch);
    size_t new_size = size ? 2 * size : FIRST_CAPACITY * sizeof(struct patch);
    struct patch *items =
        size ? pages_resize(redirection->items, size, new_size) : pages_map(new_size);
    if (!items)
        return false;
    redirection->items = items;
    redirection->capacity = new_size / sizeof(struct patch);
    return true;
}

static void add_patch(struct redirection *redirection, const struct library *library, void *word,
                      uintptr_t value)
{
    int protection = library_protection(library, word);

    // A security policy may let a page of code become writable, and then not executable again.
    if (!(protection & PROT_READ) || (protection & PROT_EXEC) || !make_room(redirection))
        redirection->is_impossible = true;
    else
        redirection->items[redirection->count++] =
            (struct patch){word, value, protection == PROT_READ};
}

void redirect_definition(struct redirection *redirection, const struct library *library,
                         ElfW(Sym) * symbol, uintptr_t replacement)
{
    // The value of an indirect function is the code that picks it.
    redirection->is_impossible |= ELF64_ST_TYPE(symbol->st_info) != STT_FUNC;
    add_patch(redirection, library, &symbol->st_value, replacement - library->base);
}

static void add_references(struct redirection *redirection, const struct library *library,
                           struct relocations relocations)
{
    for (size_t i = 0; i < relocations.count; i++) {
        const ElfW(Rela) *relocation = &relocations.entries[i];
        int type = (int)ELF64_R_TYPE(relocation->r_info);
        if ((type != CALL_SLOT && type != GOT_SLOT && type != DATA_SLOT) ||
            relocation->r_offset % sizeof(uintptr_t))
            continue;

        uintptr_t *word = (uintptr_t *)(library->base + relocation->r_offset);
        const ElfW(Sym) *symbol = &library->symbols[ELF64_R_SYM(relocation->r_info)];
        struct reference reference = {library, library->names + symbol->st_name, *word,
                                      type == CALL_SLOT, redirection->replacements};
        uintptr_t target = redirection->choose(&reference);
        if (target != reference.value)
            add_patch(redirection, library, word, target);
    }
}

// The loader is still writing to a module that it has yet to relocate, and would fault if we made
// its pages read-only.
static bool visit_references(const struct library *library, void *context)
{
    struct redirection *redirection = context;

    if ((!redirection->only || library_holds(library, redirection->only)) &&
        module_is_relocated(library->symbols)) {
        add_references(redirection, library, library->data);
        add_references(redirection, library, library->calls);
    }
    return false;
}

void redirect_references_of(struct redirection *redirection, const void *address,
                            reference_chooser *choose)
{
    redirection->only = address;
    redirection->choose = choose;
    library_search(visit_references, redirection);
}

void redirect_references(struct redirection *redirection, reference_chooser *choose)
{
    redirect_references_of(redirection, NULL, choose);
}

// Protects the read-only pages of the first `count` patches. Returns how many patches it got past.
static size_t protect(const struct redirection *redirection, size_t count, int protection)
{
    uintptr_t page_size = getauxval(AT_PAGESZ);
    uintptr_t last_page = 0;

    for (size_t i = 0; i < count; i++) {
        uintptr_t page = (uintptr_t)redirection->items[i].word & ~(page_size - 1);
        if (!redirection->items[i].is_read_only || page == last_page)
            continue;
        if (system_call(SYS_mprotect, page, page_size, protection) < 0 && protection != PROT_READ)
            return i;
        last_page = page;
    }
    return count;
}

static bool plan_and_write(const struct library *unused, void *context)
{
    struct redirection *redirection = context;
    bool is_planned = redirection->plan(redirection);
    size_t count = is_planned && !redirection->is_impossible ? redirection->count : 0;
    size_t writable = protect(redirection, count, PROT_READ | PROT_WRITE);

    (void)unused;
    redirection->is_impossible |= !is_planned || writable < count;

    // Released, so that a thread which finds a replacement sees what the planner has set for it.
    for (size_t i = 0; !redirection->is_impossible && i < count; i++)
        __atomic_store_n(redirection->items[i].word, redirection->items[i].value, __ATOMIC_RELEASE);
    protect(redirection, writable, PROT_READ);
    return true;
}

static bool carry_out(struct redirection redirection)
{
    library_search(plan_and_write, &redirection); // for its lock
    pages_unmap(redirection.items, redirection.capacity * sizeof(struct patch));
    return !redirection.is_impossible;
}

bool redirect(redirection_planner *plan)
{
    return carry_out((struct redirection){plan});
}

static bool visit_definitions(const struct library *library, void *context)
{
    struct redirection *redirection = context;

    for (const struct replacement *each = redirection->replacements; each->name; each++) {
        ElfW(Sym) *symbol = *each->original ? NULL : library_find(library, each->name);
        if (!symbol)
            continue;
        *each->original = (void *)(library->base + symbol->st_value);
        if (!each->may_miss_later || !(library_protection(library, symbol) & PROT_EXEC))
            redirect_definition(redirection, library, symbol, (uintptr_t)each->function);
    }
    return false;
}

// A module that has a definition of its own keeps its references, and so does one that has been
// bound past the first definition.
static uintptr_t choose_by_name(const struct reference *reference)
{
    for (const struct replacement *each = reference->replacements; each->name; each++) {
        if (*reference->name != *each->name || strcmp(reference->name, each->name) != 0)
            continue;
        bool is_unbound = library_holds(reference->library, (void *)reference->value);
        if (*each->original && !library_find(reference->library, each->name) &&
            (is_unbound || reference->value == (uintptr_t)*each->original))
            return (uintptr_t)each->function;
    }
    return reference->value;
}

static bool plan_by_name(struct redirection *redirection)
{
    library_search(visit_definitions, redirection);
    redirect_references(redirection, choose_by_name);
    return *redirection->replacements[0].original;
}

bool redirect_by_name(const struct replacement *replacements)
{
    return carry_out((struct redirection){plan_by_name, replacements});
}
