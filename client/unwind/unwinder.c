#include "client/unwind/unwinder.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "client/core/lock.h"
#include "client/core/thread.h"
#include "client/unwind/modules.h"

// libunwind's header turns each name into its real, per-architecture one.
#define QUOTED(name) #name
#define SYMBOL(name) QUOTED(name)
#define LIBRARY "libunwind-" SYMBOL(UNW_TARGET) ".so.8"

enum { OWN_STACK_SIZE = 64 << 10 };

static const uint64_t PATIENCE = MILLISECONDS(1000);

// The start of .eh_frame_hdr, in the one encoding that linkers write.
struct table_header {
    uint8_t version, pointer_encoding, count_encoding, entry_encoding;
    int32_t eh_frame;
    uint32_t count;
};

static struct {
    __typeof__(unw_create_addr_space) *create_space;
    __typeof__(unw_set_caching_policy) *set_caching;
    __typeof__(unw_init_remote) *init_remote;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_is_signal_frame) *is_signal_frame;
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                        void *);
    unw_addr_space_t space;
} library;

static uintptr_t fiber_entry;
static struct lock lock;
static __thread bool is_held_for_fork __attribute__((tls_model("initial-exec")));

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int wants_rules, void *argument)
{
    struct unwind_target *target = argument;
    struct dl_find_object found;

    if (_dl_find_object((void *)address, &found) != 0 || !found.dlfo_eh_frame)
        return -UNW_ENOINFO;
    const struct table_header *header = found.dlfo_eh_frame;
    if (header->version != 1 || header->count_encoding != 0x03 || header->entry_encoding != 0x3b)
        return -UNW_ENOINFO;

    unw_dyn_info_t table = {
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .start_ip = target->module_start = (uintptr_t)found.dlfo_map_start,
        .end_ip = target->module_end = (uintptr_t)found.dlfo_map_end,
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

// Version 1.6 opens a pipe when it is first used, on descriptor numbers that are the program's.
// The remote API never uses it, so it is made to fail. With other threads about, lowering the limit
// could fail their calls too, and the pipe is the lesser harm.
static void initialise_without_pipe(void)
{
    struct rlimit limit = {0};

    bool is_lowered = system_has_one_thread() && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
                      setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0;
    library.set_caching(library.space, UNW_CACHE_NONE);
    if (is_lowered)
        setrlimit(RLIMIT_NOFILE, &limit);
}

// Once a library with thread-local variables is loaded, glibc before 2.39 takes a slow path for
// every other library's variables, in each existing thread, until it touches the new ones.
static void touch_thread_locals(void *handle)
{
    void *(*find_variable)(size_t *) = dlsym(RTLD_DEFAULT, "__tls_get_addr");
    size_t module_and_offset[2] = {0};

    if (find_variable && dlinfo(handle, RTLD_DI_TLS_MODID, module_and_offset) == 0 &&
        module_and_offset[0])
        find_variable(module_and_offset);
}

static void never_run(void) {}

static void find_fiber_entry(void)
{
    uintptr_t stack[32] = {0};
    ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};

    makecontext(&context, never_run, 0);
#ifdef __x86_64__
    fiber_entry = *(const uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
#else
    fiber_entry = context.uc_mcontext.regs[UNW_AARCH64_X30];
#endif
}

bool unwinder_is_fiber_entry(uintptr_t return_address)
{
    return return_address == fiber_entry;
}

bool unwinder_start(bool is_first)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = release_procedure,
        .get_dyn_info_list_addr = find_no_dynamic_list,
        .access_mem = access_memory,
        .access_reg = access_register,
    };

    modules_start(is_first);
    find_fiber_entry();
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return false;
    touch_thread_locals(handle);

    library.create_space = dlsym(handle, SYMBOL(unw_create_addr_space));
    library.set_caching = dlsym(handle, SYMBOL(unw_set_caching_policy));
    library.init_remote = dlsym(handle, SYMBOL(unw_init_remote));
    library.step = dlsym(handle, SYMBOL(unw_step));
    library.get_register = dlsym(handle, SYMBOL(unw_get_reg));
    library.is_signal_frame = dlsym(handle, SYMBOL(unw_is_signal_frame));
    library.search_table = dlsym(handle, SYMBOL(UNW_OBJ(dwarf_search_unwind_table)));
    if (!library.create_space || !library.set_caching || !library.init_remote || !library.step ||
        !library.get_register || !library.is_signal_frame || !library.search_table)
        return false;

    library.space = library.create_space(&accessors, 0);
    if (library.space)
        initialise_without_pipe();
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
    uint64_t all_signals = UINT64_MAX;
    uint64_t old_signals = 0;
    int saved_errno = errno;

    // A fork handler that runs after ours may allocate.
    system_call(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &old_signals, sizeof old_signals);
    bool is_locked = is_held_for_fork || lock_acquire(&lock, PATIENCE);
    if (is_locked)
        call_on_stack(argument, job, own_stack + sizeof own_stack);
    if (is_locked && !is_held_for_fork)
        lock_release(&lock);
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, &old_signals, NULL, sizeof old_signals);

    errno = saved_errno;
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
    is_held_for_fork = lock_acquire(&lock, PATIENCE);
}

void unwinder_after_fork(void)
{
    if (is_held_for_fork) {
        is_held_for_fork = false;
        lock_release(&lock);
    }
}
