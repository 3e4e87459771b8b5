#include "client/loader/libc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "client/loader/module.h"
#include "common/attach.h"
#include "common/text.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C library's names
extern void *__libc_stack_end;
int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *module);
int __cxa_thread_atexit_impl(void (*)(void *), void *argument, void *module);
int __cxa_atexit(void (*)(void *), void *argument, void *module);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// Before glibc 2.34 it is in libdl, which a program that the shim finds itself in may lack.
#pragma weak dlopen

typedef void constructor(int argc, char **argv, char **environment);

bool libc_start(const void *function, int argc, char **argv, char **environment)
{
    struct loaded_module library;
    constructor **constructors = NULL;
    size_t count = 0;

    if (environ || !module_find(function, &library))
        return false;
    for (const ElfW(Dyn) *entry = library.map->l_ld; entry->d_tag; entry++) {
        if (entry->d_tag == DT_INIT)
            ((constructor *)(library.map->l_addr + entry->d_un.d_ptr))(argc, argv, environment);
        else if (entry->d_tag == DT_INIT_ARRAY)
            constructors = (constructor **)(library.map->l_addr + entry->d_un.d_ptr);
        else if (entry->d_tag == DT_INIT_ARRAYSZ)
            count = entry->d_un.d_val / sizeof *constructors;
    }
    for (size_t i = 0; constructors && i < count; i++)
        constructors[i](argc, argv, environment);
    return true;
}

void libc_add_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    __register_atfork(before, in_parent, in_child, NULL);
}

// exit() starts with the destructors of its thread's variables. glibc aborts if it has no memory to
// list one, so a block that is too large for the thread's cache makes way for it.
void libc_at_start_of_exit(void (*function)(void *unused))
{
    void *volatile room = malloc(2048);

    if (!room)
        return;
    free(room);
    __cxa_thread_atexit_impl(function, NULL, (void *)function);
}

// With no module, it is not among those that a module's destructor runs.
void libc_at_end_of_exit(void (*function)(void *unused))
{
    __cxa_atexit(function, NULL, NULL);
}

void libc_keep_loaded(const void *address)
{
    struct loaded_module module;

    if (module_find(address, &module) && module.map->l_name[0] && dlopen)
        dlopen(module.map->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

// Once a library with thread-local variables is loaded, glibc before 2.39 takes a slow path for
// every other library's variables, in each existing thread, until it touches the new ones. The
// lookup goes by the handle so as to pass over a sanitizer, whose wrapper can misjudge such a
// block.
static void touch_thread_locals(void *handle)
{
    void *(*find_variable)(size_t *) = dlsym(handle, "__tls_get_addr");
    size_t module_and_offset[2] = {0};

    if (find_variable && dlinfo(handle, RTLD_DI_TLS_MODID, module_and_offset) == 0 &&
        module_and_offset[0])
        find_variable(module_and_offset);
}

bool libc_load_privately(const char *file, const char *const *names, void **addresses, int count)
{
    void *handle = dlopen ? dlopen(file, RTLD_NOW | RTLD_LOCAL) : NULL;
    int found = 0;

    if (handle)
        touch_thread_locals(handle);
    while (handle && found < count && (addresses[found] = dlsym(handle, names[found])))
        found++;
    if (dlopen)
        dlerror(); // leaves the program no message of ours
    if (found == count)
        module_count_as_ours(addresses[0]);
    return found == count;
}

void *libc_load_file(int fd, const char *name)
{
    static unsigned loads;
    char buffer[sizeof ATTACH_PATH_PREFIX + 64];
    struct text path = TEXT_IN(buffer);
    struct link_map *map;

    // An earlier library may have come from a descriptor with this number.
    text_add(&path, ATTACH_PATH_PREFIX);
    for (unsigned i = ++loads; i > 0; i /= 2)
        text_add(&path, i % 2 ? "./" : "/");
    text_add_number(&path, (uint64_t)fd, 10);

    void *handle = dlopen(buffer, RTLD_NOW | RTLD_LOCAL);
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0) {
        libc_rename_module(map->l_ld, strdup(name) ?: "");
        module_count_as_ours(map->l_ld); // NOLINT(clang-analyzer-unix.Malloc): it keeps its name
        touch_thread_locals(handle);
    }
    return handle;
}

void libc_rename_module(const void *address, const char *name)
{
    struct loaded_module module;

    if (module_find(address, &module))
        ((struct link_map *)module.map)->l_name = (char *)name;
}

uintptr_t libc_main_stack_top(void)
{
    return (uintptr_t)__libc_stack_end;
}

// That is where a thread's descriptor lies.
uintptr_t libc_thread_stack_top(void)
{
    return pthread_self();
}

static void never_run(void) {}

uintptr_t libc_fiber_entry(void)
{
    uintptr_t stack[32] = {0};
    ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};

    makecontext(&context, never_run, 0);
#ifdef __x86_64__
    return *(const uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
#else
    return context.uc_mcontext.regs[30];
#endif
}
