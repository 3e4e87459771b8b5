#include "daemon/server/session/client_notes.h"

#include <stdio.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/server/session/obstacles.h"

static const char *advise_on_exec(const struct client *client)
{
    return client->ring.status->uses_presence_page
               ? "the new program is not in this profile; attach to it again"
               : "the new program is not in this profile: it is static or setuid, or lost "
                 "LD_PRELOAD and " RECORD_VARIABLE " from its environment";
}

// Makes the last note concern one heap alone.
static void limit_to_heap(struct update *update, const char *heap)
{
    struct update_note *note = &update->notes.items[update->notes.count - 1];
    snprintf(note->heap, sizeof note->heap, "%s", heap);
}

void client_note_hello(struct client *client)
{
    if (client->hello_flags & HELLO_WITHOUT_UNWINDER)
        update_add_note(
            intake_update(client->intake), false,
            "libunwind could not be loaded, so stacks have one frame; install libunwind8");
}

static bool is_unhooked(const struct client *client, uint32_t hello_flag)
{
    const struct intake_heap *heap = intake_find_heap(client->intake, HEAP_MALLOC);

    return client->hello_flags & hello_flag && !client->ring.status->hooks.cover_malloc && heap &&
           heap->figures.interval;
}

static bool has_seen_malloc(const struct client *client)
{
    const struct intake_heap *heap = intake_find_heap(client->intake, HEAP_MALLOC);
    return heap && heap->allocated_bytes > 0;
}

// Hooks go in just after the hello, so this is for a client that has had the time. A malloc that
// comes before ours may be a wrapper, which passes its calls on.
static void note_unseen_malloc(const struct client *client, struct update *update)
{
    const char *way_out = client->figures.joined_late ? "; name the process with -p" : "";

    if (is_unhooked(client, HELLO_MALLOC_BYPASSED) && !has_seen_malloc(client) &&
        !client->ring.status->hooks.fault) {
        update_add_note(update, true,
                        "no call of malloc was seen: the program defines its own malloc, or one is "
                        "preloaded before the malloc shim, and it has no hook%s",
                        way_out);
        limit_to_heap(update, "libc.malloc");
    }
    if (is_unhooked(client, HELLO_ALLOCATOR_UNSEEN)) {
        update_add_note(update, true,
                        "the allocator's own entry points, such as its operator new, could not be "
                        "redirected, so only the malloc family is counted%s",
                        way_out);
        limit_to_heap(update, "libc.malloc");
    }
}

static void note_hook_fault(const struct client *client, struct update *update)
{
    static const char *const faults[] = {
        [HOOK_FAULT_INCOMPLETE] = "some of its blocks are missing, as one of the functions that "
                                  "allocate them starts with code that cannot be moved",
        [HOOK_FAULT_IMMOVABLE] = "its allocator has no hooks, as one of its functions starts with "
                                 "code that cannot be moved; report its blocks with "
                                 "AHeapProfile_registerHeap",
        [HOOK_FAULT_UNWRITABLE] = "its allocator has no hooks, as a policy or a shadow stack keeps "
                                  "the process from changing its own code",
    };
    const struct ring_hooks *hooks = &client->ring.status->hooks;
    uint32_t fault = hooks->fault;
    char heap[HEAP_NAME_SIZE];

    if (fault == HOOK_FAULT_NONE || fault >= COUNT_OF(faults))
        return;
    snprintf(heap, sizeof heap, "%.*s", (int)sizeof heap - 1, hooks->heap);

    // A wrapper of malloc that has no hook still passes its calls on to the shim.
    bool is_malloc = strcmp(heap, "libc.malloc") == 0;
    if (is_malloc && fault != HOOK_FAULT_INCOMPLETE && has_seen_malloc(client))
        return;
    update_add_note(update, true, "heap %s: %s", heap, faults[fault]);
    if (is_malloc)
        limit_to_heap(update, heap);
}

void client_note_departure(struct client *client, uint32_t departure)
{
    static const char *const reasons[] = {
        [DEPARTURE_DAEMON_SILENT] = "the daemon was stopped for too long",
        [DEPARTURE_SOCKET_LOST] = "the program closed our socket (the ring does not need one)",
        [DEPARTURE_NO_MEMORY] = "the process could not get memory for it",
        [DEPARTURE_INVITED_ELSEWHERE] = "another daemon's session took the process",
        [DEPARTURE_SANDBOX] = "its seccomp filter forbids our socket's calls (the ring makes none)",
    };

    update_add_note(intake_update(client->intake), true, "profiling stopped early: %s",
                    departure < COUNT_OF(reasons) ? reasons[departure] : "it overwrote its ring");
}

static call_set forbidden_calls(const struct client *client, unsigned needs)
{
    return client->ring.status->forbidden_calls & calls_needed(needs);
}

// Most programs that replace a profiled one end before client_check_state() can tell.
void client_note_other_name(struct client *client)
{
    char name[sizeof client->name];

    if (!client->has_called_exec && !forbidden_calls(client, NEEDED_TO_JOIN) &&
        !atomic_load_explicit(&client->ring.status->has_called_exit, memory_order_relaxed) &&
        process_last_name(client->pid, client->start, name, sizeof name) &&
        strcmp(name, client->name) != 0)
        update_add_note(intake_update(client->intake), false,
                        "it ended under the name %s; if it called exec, %s", name,
                        advise_on_exec(client));
}

// Notes `consequence` if the process's seccomp filter forbids any call that has one of the needs.
static void note_sandbox(const struct client *client, struct update *update, unsigned needs,
                         bool is_loss, const char *consequence)
{
    char *calls = obstacle_list_calls(forbidden_calls(client, needs));

    if (calls[0])
        update_add_note(update, is_loss, "its seccomp filter forbids %s, so %s", calls,
                        consequence);
    free(calls);
}

void client_note_exec(struct client *client)
{
    if (forbidden_calls(client, NEEDED_TO_JOIN))
        note_sandbox(client, intake_update(client->intake), NEEDED_TO_JOIN, true,
                     "the program that it went on to exec is not in this profile");
    else
        update_add_note(intake_update(client->intake), true, "it called exec, and %s",
                        advise_on_exec(client));
}

// They are numbered from 1, and a client that has used the last number gives none.
static void note_limit(struct update *update, uint32_t *count, size_t added, uint32_t limit,
                       const char *things, const char *consequence)
{
    *count += (uint32_t)added;
    if (added && *count >= limit - 1)
        update_add_note(update, true, "it reached the limit of %s %s, so %s",
                        units_count(limit - 1).text, things, consequence);
}

void client_note_losses(struct client *client, struct update *update)
{
    // A session that goes on can be dumped, so this cannot wait for the end.
    if (client->last_seen > client->options.time + SECOND || has_seen_malloc(client)) {
        note_unseen_malloc(client, update);
        note_hook_fault(client, update);
    }

    note_limit(update, &client->tags, update->tags.count, MAX_TAGS, "tags",
               "blocks with later tags have none");
    note_limit(update, &client->frames, update->frames.count, MAX_FRAMES, "distinct frames",
               "later stacks lack frames");
    note_limit(update, &client->modules, update->modules.count, MAX_MODULES, "loaded modules",
               "later stacks lack frames");

    if (client->ring.status->has_lost_execs)
        update_add_note(update, true,
                        "heaptap fell behind the programs that it ran, so some may be missing");

    if (atomic_load_explicit(&client->ring.status->lost_children, memory_order_relaxed))
        update_add_note(
            update, true,
            "a child that it forked could not reach the daemon, and is missing (as after "
            "chroot, or with no free descriptor)");

    if (atomic_load_explicit(&client->ring.status->lost_messages, memory_order_relaxed))
        update_add_note(update, true,
                        "some of its findings, snapshots or changes of tag were lost");

    note_sandbox(client, update, NEEDED_TO_UNWIND, false,
                 "stacks that are new from then on are cut");
    note_sandbox(client, update, NEEDED_TO_LOAD, false,
                 "programs that start under it have stacks of one frame");
    note_sandbox(client, update, NEEDED_TO_JOIN, false,
                 "processes and programs that it starts from then on are left out");
    if (client->ring.status->sandboxed_children)
        update_add_note(update, true, "a child that it forked inside its sandbox is missing");
}

// Tells the user what they could have profiled, when the session's rules picked none of it.
static void note_unpicked_heaps(const struct client *client, struct update *update)
{
    struct error names = {""};

    for (uint32_t id = 0; id < HEAP_IDS; id++) {
        const struct intake_heap *heap = intake_find_heap(client->intake, id);
        if (heap && id < HEAP_MMAP)
            error_set(&names, 0, "%s%s%s", names.text, names.text[0] ? ", " : "", heap->name);
    }
    if (names.text[0])
        update_add_note(update, false, "--heap and --exclude-heap left none of its heaps: %s",
                        names.text);
}

void client_note_end(struct client *client, struct update *update)
{
    if (update->heaps.count == 0)
        note_unpicked_heaps(client, update);
    note_unseen_malloc(client, update);
    note_hook_fault(client, update);
}
