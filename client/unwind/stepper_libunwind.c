// libunwind, kept at arm's length.
//
// It is loaded privately, because linking it would replace the C++ runtime's _Unwind_* functions.
// Only its remote API is used, with our own way to find unwind tables, because its local one takes
// the loader's lock.
#include <errno.h>
#include <libunwind.h>
#include <string.h>

#include "client/base/thread.h"
#include "client/loader/libc.h"
#include "client/loader/module.h"
#include "client/loader/redirect.h"
#include "client/unwind/stepper.h"

// libunwind's header turns each name into its real, per-architecture one.
#define QUOTED(name) #name
#define SYMBOL(name) QUOTED(name)
#define LIBRARY "libunwind-" SYMBOL(UNW_TARGET) ".so.8"

// The start of .eh_frame_hdr, in the one encoding that linkers write.
struct table_header {
    uint8_t version, pointer_encoding, count_encoding, entry_encoding;
    int32_t eh_frame;
    uint32_t count;
};

static const char *const FUNCTION_NAMES[] = {
    SYMBOL(unw_create_addr_space),
    SYMBOL(unw_set_caching_policy),
    SYMBOL(unw_init_remote),
    SYMBOL(unw_step),
    SYMBOL(unw_get_reg),
    SYMBOL(unw_is_signal_frame),
    SYMBOL(UNW_OBJ(dwarf_search_unwind_table)),
};
enum { FUNCTION_COUNT = sizeof FUNCTION_NAMES / sizeof *FUNCTION_NAMES };

static union {
    void *functions[FUNCTION_COUNT];
    struct {
        __typeof__(unw_create_addr_space) *create_space;
        __typeof__(unw_set_caching_policy) *set_caching;
        __typeof__(unw_init_remote) *init_remote;
        __typeof__(unw_step) *step;
        __typeof__(unw_get_reg) *get_register;
        __typeof__(unw_is_signal_frame) *is_signal_frame;
        int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                            void *);
        unw_addr_space_t space;
    };
} library;

static unw_cursor_t cursor;
static uintptr_t module_start, module_end;

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int wants_rules, void *argument)
{
    struct unwind_target *target = argument;
    struct loaded_module found;

    if (!module_find((void *)address, &found) || !found.unwind_table)
        return -UNW_ENOINFO;
    const struct table_header *header = found.unwind_table;
    if (header->version != 1 || header->count_encoding != 0x03 || header->entry_encoding != 0x3b)
        return -UNW_ENOINFO;

    unw_dyn_info_t table = {
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .start_ip = module_start = found.start,
        .end_ip = module_end = found.end,
        .u.rti.segbase = (uintptr_t)header,
        .u.rti.table_data = (uintptr_t)(header + 1),
        .u.rti.table_len = header->count * sizeof(int32_t[2]) / sizeof(unw_word_t),
    };
    int result = library.search_table(space, address, &table, procedure, wants_rules, argument);
    target->has_unwind_data = result >= 0;
    return result;
}

static void release_procedure(unw_addr_space_t space, unw_proc_info_t *procedure, void *argument)
{
    (void)space, (void)procedure, (void)argument;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libunwind's
static int find_no_dynamic_list(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    (void)space, (void)list, (void)argument;
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int writes,
                         void *argument)
{
    struct unwind_target *target = argument;

    (void)space;
    if (writes)
        return -UNW_EINVAL;
    if (address >= module_start && address < module_end && module_end - address >= sizeof *value) {
        memcpy(value, (const void *)address, sizeof *value);
        return 0;
    }
    return target->read_memory(target, address, value) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int writes, void *argument)
{
    struct unwind_target *target = argument;

    (void)space;
    return !writes && target->read_register(target, number, value) ? 0 : -UNW_EBADREG;
}

// When it is first used, version 1.6 opens a pipe on descriptor numbers that are the program's, and
// calls mincore(), for which systemd's filter kills a service. Only its local API needs either, and
// that copes without them. So both fail while we start it, and work for a program that shares it.
static int (*real_pipe)(int fds[2], int flags);
static int (*real_mincore)(void *address, size_t size, unsigned char *pages);

static int open_pipe(int fds[2], int flags)
{
    return this_thread.is_busy ? -1 : real_pipe(fds, flags);
}

static int ask_residence(void *address, size_t size, unsigned char *pages)
{
    errno = ENOSYS;
    return this_thread.is_busy ? -1 : real_mincore(address, size, pages);
}

static uintptr_t choose_harmless(const struct reference *reference)
{
    if (strcmp(reference->name, "pipe2") == 0)
        return (uintptr_t)open_pipe;
    return strcmp(reference->name, "mincore") == 0 ? (uintptr_t)ask_residence : reference->value;
}

static bool plan_harmless_start(struct redirection *redirection)
{
    real_pipe = (void *)library_resolve("pipe2");
    real_mincore = (void *)library_resolve("mincore");
    redirect_references_of(redirection, (void *)library.step, choose_harmless);
    return true;
}

bool stepper_start(void)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = release_procedure,
        .get_dyn_info_list_addr = find_no_dynamic_list,
        .access_mem = access_memory,
        .access_reg = access_register,
    };

    if (!system_begin(NEEDED_TO_UNWIND | NEEDED_TO_LOAD))
        return true; // the daemon hears of the sandbox

    if (libc_load_privately(LIBRARY, FUNCTION_NAMES, library.functions, FUNCTION_COUNT) &&
        redirect(plan_harmless_start)) {
        thread_set(&this_thread.is_busy, true);
        library.space = library.create_space(&accessors, 0);
        if (library.space)
            library.set_caching(library.space, UNW_CACHE_NONE);
        thread_set(&this_thread.is_busy, false);
    }
    system_end();
    return library.space != NULL;
}

bool stepper_begin(struct unwind_target *target)
{
    module_start = module_end = 0;
    return library.space && library.init_remote(&cursor, library.space, target) == 0;
}

int stepper_step(struct unwind_target *target)
{
    target->has_unwind_data = false;
    return library.step(&cursor);
}

uintptr_t stepper_register(int number)
{
    unw_word_t value;

    // On AArch64 a cursor keeps its instruction's address under the link register's number.
    if (number == STEPPER_IP)
        number = UNW_REG_IP;
    return library.get_register(&cursor, number, &value) == 0 ? value : 0;
}

bool stepper_left_signal_frame(void)
{
    return library.is_signal_frame(&cursor) > 0;
}
