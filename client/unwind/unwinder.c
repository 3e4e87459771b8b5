#include "client/unwind/unwinder.h"

#include <errno.h>
#include <string.h>

#include "client/base/lock.h"
#include "client/base/thread.h"
#include "client/loader/libc.h"
#include "client/loader/module.h"
#include "client/loader/redirect.h"

// libunwind's header turns each name into its real, per-architecture one.
#define QUOTED(name) #name
#define SYMBOL(name) QUOTED(name)
#define LIBRARY(initial) initial "ibunwind-" SYMBOL(UNW_TARGET) ".so.8"

enum { OWN_STACK_SIZE = 64 << 10 };

static const uint64_t LOCK_TIMEOUT = MILLISECONDS(1000);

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

static const char *library_name = LIBRARY("l");
static uintptr_t fiber_entry;
static struct lock lock;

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
        .start_ip = target->module_start = found.start,
        .end_ip = target->module_end = found.end,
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
    if (address >= target->module_start && address < target->module_end &&
        target->module_end - address >= sizeof *value) {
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

bool unwinder_is_fiber_entry(uintptr_t return_address)
{
    return return_address == fiber_entry;
}

void unwinder_use_attached_copy(void)
{
    library_name = LIBRARY(ATTACH_INITIAL);
}

bool unwinder_start(void)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = release_procedure,
        .get_dyn_info_list_addr = find_no_dynamic_list,
        .access_mem = access_memory,
        .access_reg = access_register,
    };

    fiber_entry = libc_fiber_entry();
    if (!system_begin(NEEDED_TO_UNWIND | NEEDED_TO_LOAD))
        return true; // the daemon hears of the sandbox

    if (libc_load_privately(library_name, FUNCTION_NAMES, library.functions, FUNCTION_COUNT) &&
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

#ifdef __x86_64__
// The frame pointer keeps the way back, for a debugger as well.
HIDDEN void call_on_stack(void *argument, void (*job)(void *), void *stack_top);
__asm__(".pushsection .text\n"
        ".globl call_on_stack\n.hidden call_on_stack\n.type call_on_stack, @function\n"
        "call_on_stack:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size call_on_stack, . - call_on_stack\n"
        ".popsection");
#else
static void call_on_stack(void *argument, void (*job)(void *), void *stack_top)
{
    (void)stack_top;
    job(argument);
}
#endif

bool unwinder_run(void (*job)(void *argument), void *argument)
{
    static _Alignas(16) char own_stack[OWN_STACK_SIZE];
    int saved_errno = errno;

    if (!system_begin(NEEDED_TO_UNWIND))
        return false;

    // A fork handler that runs after ours may allocate.
    struct blocked_signals signals = system_block_signals();
    bool is_locked = this_thread.holds_unwinder_for_fork || lock_acquire(&lock, LOCK_TIMEOUT);
    if (is_locked)
        call_on_stack(argument, job, own_stack + sizeof own_stack);
    if (is_locked && !this_thread.holds_unwinder_for_fork)
        lock_release(&lock);
    errno = saved_errno;
    system_end();
    system_unblock_signals(signals);
    return is_locked;
}

bool unwinder_begin(struct unwind_target *target)
{
    target->module_start = target->module_end = 0;
    return library.space && library.init_remote(&target->cursor, library.space, target) == 0;
}

int unwinder_step(struct unwind_target *target)
{
    target->has_unwind_data = false;
    return library.step(&target->cursor);
}

uintptr_t unwinder_register(struct unwind_target *target, int number)
{
    unw_word_t value;
    return library.get_register(&target->cursor, number, &value) == 0 ? value : 0;
}

bool unwinder_left_signal_frame(struct unwind_target *target)
{
    return library.is_signal_frame(&target->cursor) > 0;
}

void unwinder_before_fork(void)
{
    this_thread.holds_unwinder_for_fork = lock_acquire(&lock, LOCK_TIMEOUT);
}

void unwinder_after_fork(void)
{
    if (this_thread.holds_unwinder_for_fork) {
        this_thread.holds_unwinder_for_fork = false;
        lock_release(&lock);
    }
}
