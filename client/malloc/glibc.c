#include "client/malloc/glibc.h"

#include "client/malloc/allocator.h"
#include "client/malloc/exec.h"
#include "client/malloc/shim.h"
#include "client/malloc/wrappers.h"
#include "client/stream/channel.h"

static struct library shim, glibc;

static bool find_libraries(const struct library *library, void *unused)
{
    (void)unused;
    if (library_holds(library, &next))
        shim = *library;
    else if (library_find(library, "gnu_get_libc_version"))
        glibc = *library;
    return shim.symbols && glibc.symbols;
}

// Going by address leaves alone what is bound to another library's wrapper or to an old version.
static uintptr_t target_of(const struct reference *reference)
{
    for (const struct replacement *each = EXEC_REPLACEMENTS; each->name; each++)
        if (*each->original && reference->value == (uintptr_t)*each->original)
            return (uintptr_t)each->function;
    return reference->value;
}

// A plugin that is opened with RTLD_DEEPBIND finds glibc's malloc and not ours, and so does dlsym()
// with a handle to glibc. A library that lies between us and glibc must go on finding glibc's.
static void plan_malloc(struct redirection *redirection)
{
    for (size_t row = 0; row < FAMILY_ENTRIES; row++) {
        const char *name = ENTRY_POINTS[row].name;
        uintptr_t replacement = (uintptr_t)library_function(&shim, name);
        if (next.may_nest && !allocator_stands_in_for_glibc())
            return;

        if (next.may_nest) {
            *WRAPPERS[row].original = library_function(&glibc, name);
            replacement = (uintptr_t)WRAPPERS[row].function;
        }
        redirect_definition(redirection, &glibc, library_find(&glibc, name), replacement);
    }
}

static bool plan_malloc_alone(struct redirection *redirection)
{
    plan_malloc(redirection);
    return true;
}

static bool plan(struct redirection *redirection)
{
    for (const struct replacement *each = EXEC_REPLACEMENTS; each->name; each++) {
        ElfW(Sym) *symbol = library_find(&glibc, each->name);
        *each->original = library_function(&glibc, each->name);
        if (symbol)
            redirect_definition(redirection, &glibc, symbol, (uintptr_t)each->function);
    }
    redirect_references(redirection, target_of);
    plan_malloc(redirection);
    return true;
}

void glibc_redirect(void)
{
    const struct ring_status *status = channel_status();

    if (!library_search(find_libraries, NULL))
        return;

    // A session may come later, when a plugin has been bound already.
    if (!status || !status->wants_execs) {
        redirect(plan_malloc_alone);
        return;
    }

    // Where the symbol table shares a segment with code, as on AArch64, only references can change.
    if (library_protection(&glibc, glibc.symbols) & PROT_EXEC)
        redirect_by_name(EXEC_REPLACEMENTS);
    else
        redirect(plan);
}
