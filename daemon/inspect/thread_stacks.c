#include "daemon/inspect/thread_stacks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"
#include "daemon/process/thread_list.h"

// glibc's descriptor of a thread is about 2.3 KiB long, and has its list of robust futexes early
// on.
enum {
    DESCRIPTOR_WORDS = 256,
    AFTER_ROBUST_LIST = 1536,
    SMALLEST_STACK = 16 << 10,
    LARGEST_GUARD = 1 << 20
};

static void read_name(pid_t pid, struct thread_stack *stack)
{
    char *path = memory_format("task/%d/comm", stack->thread);
    int file = process_open(pid, path, O_RDONLY);
    ssize_t length = read(file, stack->name, sizeof stack->name - 1);

    stack->name[length > 0 ? length - 1 : 0] = '\0';
    descriptor_close(file);
    free(path);
}

// The descriptor has the start and the size of the stack that it lies at the top of.
static bool read_extent(struct space *space, uint64_t robust_list, struct range *range)
{
    uint64_t words[DESCRIPTOR_WORDS];

    space_read(space, robust_list, words, sizeof words);
    for (size_t i = 0; i + 1 < COUNT_OF(words); i++) {
        *range = (struct range){words[i], words[i] + words[i + 1]};
        if (range->start && words[i + 1] >= SMALLEST_STACK && range->start < robust_list &&
            range->end > robust_list &&
            range->end - robust_list <= 2 * sizeof words + AFTER_ROBUST_LIST &&
            maps_find(space_mappings(space), range->start))
            return true;
    }
    return false;
}

static bool is_guarded(const mapping_list *mappings, const struct mapping *mapping)
{
    const struct mapping *below = maps_find(mappings, mapping->start - 1);

    return below && below->protection == PROT_NONE && !below->inode &&
           below->end - below->start <= LARGEST_GUARD;
}

static uint64_t robust_list_of(pid_t thread)
{
    uint64_t list = 0;

    syscall(SYS_get_robust_list, thread, &list, &(size_t){0});
    return list;
}

pid_t thread_stacks_find_thread(pid_t pid, uint64_t thread_pointer)
{
    const uint64_t reach = DESCRIPTOR_WORDS * sizeof(uint64_t);
    thread_ids threads = thread_list_read(pid);
    pid_t found = 0;

    array_for_each (thread, &threads)
        if (threads.count == 1 || robust_list_of(*thread) - thread_pointer + reach < 2 * reach)
            found = *thread;
    array_free(&threads);
    return found;
}

static void add_thread(struct space *space, pid_t pid, pid_t thread, thread_stack_list *stacks)
{
    const uint64_t page = (uint64_t)getpagesize();
    struct thread_stack stack = {.thread = thread};
    uint64_t list = robust_list_of(thread);

    const struct mapping *mapping = maps_find(space_mappings(space), list);
    if (!mapping)
        return;

    // The main thread's descriptor is not on its stack, unless another thread forked the process.
    if (!read_extent(space, list, &stack.range)) {
        if (thread == pid || !is_guarded(space_mappings(space), mapping))
            return;
        stack.range =
            (struct range){mapping->start, (list + AFTER_ROBUST_LIST + page - 1) / page * page};
    }
    read_name(pid, &stack);
    *array_push(stacks) = stack;
}

// On x86-64 a descriptor starts with its own address.
static bool has_descriptor_on_top(struct space *space, const struct mapping *mapping)
{
    uint64_t words[2 * DESCRIPTOR_WORDS];
    uint64_t start = mapping->end - sizeof words;

    space_read(space, start, words, sizeof words);
    for (size_t i = 0; i + 2 < COUNT_OF(words); i += 8)
        if (words[i] == start + i * sizeof *words && words[i + 2] == words[i])
            return true;
    return false;
}

static int compare_stacks(const void *left, const void *right)
{
    const struct thread_stack *first = left;
    const struct thread_stack *second = right;

    if (first->range.end != second->range.end)
        return first->range.end < second->range.end ? -1 : 1;
    return (first->thread < second->thread) - (first->thread > second->thread);
}

void thread_stacks_find(struct space *space, pid_t pid, thread_stack_list *stacks)
{
    const mapping_list *mappings = space_mappings(space);
    thread_ids threads = thread_list_read(pid);

    array_for_each (thread, &threads)
        add_thread(space, pid, *thread, stacks);
    array_free(&threads);

    array_for_each (mapping, mappings) {
        struct thread_stack stack = {{mapping->start, mapping->end}};
        if (strcmp(mapping->name, "[stack]") == 0) {
            stack.thread = pid;
            read_name(pid, &stack);
        } else if (mapping->inode || !(mapping->protection & PROT_WRITE) ||
                   mapping->end - mapping->start < SMALLEST_STACK ||
                   !is_guarded(mappings, mapping) || !has_descriptor_on_top(space, mapping)) {
            continue;
        }
        *array_push(stacks) = stack;
    }

    if (stacks->count)
        qsort(stacks->items, stacks->count, sizeof *stacks->items, compare_stacks);
    size_t kept = 0;
    array_for_each (stack, stacks) {
        if (kept && stack->range.start < stacks->items[kept - 1].range.end)
            stack->range.start = stacks->items[kept - 1].range.end;
        if (stack->range.start < stack->range.end)
            stacks->items[kept++] = *stack;
    }
    stacks->count = kept;
}
