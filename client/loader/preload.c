#include "client/loader/preload.h"

#include "client/base/system.h"
#include "client/loader/library.h"
#include "common/text.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): musl's _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak));
#pragma weak _r_debug

static struct link_map *own;
static struct library glibc;

static struct link_map *first_module(void)
{
    if (&_r_debug)
        return _r_debug.r_map;
    return &_dl_debug_addr ? _dl_debug_addr->r_map : NULL;
}

bool preload_is_attached(void)
{
    for (const struct link_map *map = first_module(); map; map = map->l_next)
        if (map->l_ld == _DYNAMIC)
            return map->l_name && text_matches(ATTACH_PATH_PREFIX "*", map->l_name);
    return false;
}

static bool defines(const struct link_map *map, const char *name)
{
    struct library library = library_of(map);
    return library_find(&library, name);
}

void *preload_find_next(const char *name)
{
    void *found = NULL;

    for (const struct link_map *map = own ? own->l_next : NULL; map && !found; map = map->l_next) {
        struct library library = library_of(map);

        // libc_malloc_debug.so has no other kind.
        library.offers_old_versions = library.base != glibc.base;
        found = library_function(&library, name);
    }
    return found;
}

void *preload_find_in_glibc(const char *name)
{
    return library_function(&glibc, name);
}

// Before glibc 2.35 these are missing, or in libraries that only some programs have. Those that
// need them have them.
static bool is_optional(const char *name)
{
    static const char *const names[] = {"_dl_find_object",
                                        "__libc_single_threaded",
                                        "pthread_create",
                                        "_pthread_cleanup_push",
                                        "_pthread_cleanup_pop",
                                        "dlopen",
                                        "dlsym",
                                        "dlinfo",
                                        "dlerror"};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (text_equals(names[i], name))
            return true;
    return false;
}

// Returns whether every import exists. The module has no read-only relocations.
static bool bind_imports(const struct library *self, struct relocations relocations)
{
    bool is_complete = true;

    for (size_t i = 0; i < relocations.count; i++) {
        const ElfW(Rela) *relocation = &relocations.entries[i];
        const ElfW(Sym) *symbol = &self->symbols[ELF64_R_SYM(relocation->r_info)];
        void **word = (void **)(self->base + relocation->r_offset);
        const char *name = self->names + symbol->st_name;
        if (!*name || symbol->st_shndx != SHN_UNDEF || text_equals(name, "_dl_debug_addr"))
            continue;

        // A runtime that gives each thread something, as SafeStack does, must see ours start.
        void *function = library_function(&glibc, name);
        if (function && !text_equals(name, "pthread_create"))
            *word = function;
        is_complete &= *word != NULL || is_optional(name);
    }
    return is_complete;
}

// Those of valgrind's tools that replace malloc each preload a library beside its core's.
static bool is_valgrind_tool(const struct link_map *map)
{
    return map->l_name && text_matches("*/vgpreload_*", map->l_name) &&
           !text_matches("*/vgpreload_core-*", map->l_name);
}

// An allocator that also needs to know of every thread's end is a sanitizer's. A runtime that is
// linked statically may export nothing else that tells.
static bool is_sanitizer(const struct link_map *map)
{
    return defines(map, "malloc") &&
           (defines(map, "pthread_join") || defines(map, "__sanitizer_get_allocated_size"));
}

// A shared AddressSanitizer refuses to run unless it is the first library with a name, since one
// before it could take calls from it. Ours only pass them on.
static void let_come_first(const struct link_map *sanitizer)
{
    for (struct link_map *map = own; map && map != sanitizer; map = map->l_next)
        if (map == own || defines(map, "ucs_memtrack_init"))
            map->l_name = (char *)"";
}

enum obstacle preload_prepare(void)
{
    const struct link_map *sanitizer = NULL;
    bool is_before_sanitizer = false;
    bool has_valgrind = false;

    for (struct link_map *map = first_module(); map; map = map->l_next) {
        if (map->l_ld == _DYNAMIC)
            own = map;
        else if (!glibc.symbols && defines(map, "gnu_get_libc_version"))
            glibc = library_of(map);
        else if (!sanitizer && is_sanitizer(map))
            sanitizer = map;
        if (map == own)
            is_before_sanitizer = !sanitizer;
        has_valgrind |= is_valgrind_tool(map);
    }
    if (!own || !glibc.symbols)
        return OBSTACLE_OTHER_LIBC;

    struct library self = library_of(own);
    bool is_complete = library_find(&glibc, "statx"); // it came with glibc 2.28
    is_complete &= bind_imports(&self, self.data);
    is_complete &= bind_imports(&self, self.calls);
    if (sanitizer && is_before_sanitizer)
        let_come_first(sanitizer);
    if (sanitizer || has_valgrind)
        return OBSTACLE_SANITIZER;
    return is_complete ? OBSTACLE_NONE : OBSTACLE_OLD_GLIBC;
}
