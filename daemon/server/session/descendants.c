#include "daemon/server/session/descendants.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

struct listed_process {
    pid_t pid;
    uint64_t inode;
};

typedef ARRAY(struct listed_process) process_listing;

static struct known_process *find_pid(const struct descendants *descendants, pid_t pid)
{
    struct known_process *known = descendants->known.items;

    table_for_each_match (match, &descendants->by_pid, hash_pair((uint64_t)pid, 0))
        if (known && known[match.index].pid == pid)
            return &known[match.index];
    return NULL;
}

static struct known_process *find(const struct descendants *descendants,
                                  const struct process *process)
{
    struct known_process *known = find_pid(descendants, process->pid);

    return known && known->start == process->start ? known : NULL;
}

// It replaces an earlier process with the same pid.
static void store(struct descendants *descendants, const struct known_process *process)
{
    struct known_process *known = find_pid(descendants, process->pid);

    if (!known) {
        table_add(&descendants->by_pid, hash_pair((uint64_t)process->pid, 0),
                  (uint32_t)descendants->known.count);
        known = array_push(&descendants->known);
    }
    *known = *process;
}

static struct known_process describe(const struct process *process, enum kinship kinship)
{
    struct known_process known = {process->pid, process->start, kinship};

    snprintf(known.name, sizeof known.name, "%.15s", process->name);
    return known;
}

void descendants_add_root(struct descendants *descendants, const struct process *process)
{
    struct known_process root = describe(process, KIN_ROOT);

    store(descendants, &root);
}

void descendants_free(struct descendants *descendants)
{
    array_free(&descendants->known);
    table_free(&descendants->by_pid);
    *descendants = (struct descendants){0};
}

void descendants_adopt(struct descendants *descendants, const struct process *process)
{
    struct known_process descendant = describe(process, KIN_DESCENDANT);

    store(descendants, &descendant);
    descendants->were_gone = false;
}

// Whether `pid`, which `child` gives as an ancestor's, is that of a root or a descendant. That
// process may have just ended, as long as no other has taken its pid.
static bool is_kin_of(const struct descendants *descendants, pid_t pid, const struct process *child)
{
    const struct known_process *known = find_pid(descendants, pid);

    if (!known || known->kinship == KIN_NONE || known->start > child->start)
        return false;

    uint64_t start = process_start(pid);
    return start == 0 || start == known->start;
}

// A process descends from the leader of its POSIX session too, which an orphan still shows.
static bool has_known_ancestor(const struct descendants *descendants, const struct process *process)
{
    return is_kin_of(descendants, process->parent, process) ||
           is_kin_of(descendants, getsid(process->pid), process);
}

static bool step_to_parent(struct process *process)
{
    uint64_t start = process->start;

    return process_read(process->parent, process) && process->start <= start;
}

bool descendants_trace(struct descendants *descendants, const struct process *process)
{
    ARRAY(struct known_process) line = {0};
    struct process ancestor = *process;
    bool is_kin = false;

    do {
        const struct known_process *known = find(descendants, &ancestor);
        if (known) {
            is_kin = known->kinship != KIN_NONE;
            break;
        }
        *array_push(&line) = describe(&ancestor, KIN_NONE);
        is_kin = has_known_ancestor(descendants, &ancestor);
    } while (!is_kin && step_to_parent(&ancestor));

    array_for_each (known, &line) {
        known->kinship = is_kin ? KIN_DESCENDANT : KIN_NONE;
        descendants->were_gone &= !is_kin;
        store(descendants, known);
    }
    array_free(&line);
    return is_kin;
}

static bool list_processes(process_listing *listing)
{
    DIR *proc = opendir("/proc");

    if (!proc)
        return false;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            *array_push(listing) = (struct listed_process){pid, entry->d_ino};
    }
    closedir(proc);
    return true;
}

// A lack of descriptors must not pass for its end.
static bool is_running(const struct known_process *known)
{
    errno = 0;
    return process_is_alive(known->pid, known->start) || errno == EMFILE || errno == ENFILE;
}

// A descendant that has ended is kept for one more scan, since its children may yet name it.
static void forget_ended(struct descendants *descendants)
{
    struct descendants kept = {.requester = descendants->requester,
                               .were_gone = descendants->were_gone};

    array_for_each (known, &descendants->known) {
        if (known->kinship == KIN_NONE ? !known->is_listed : known->has_ended && !known->is_missing)
            continue;
        known->has_ended = known->kinship != KIN_NONE && !is_running(known);
        known->is_listed = false;
        store(&kept, known);
    }
    descendants_free(descendants);
    *descendants = kept;
}

void descendants_scan(struct descendants *descendants)
{
    process_listing listing = {0};
    struct process process;

    if (!list_processes(&listing))
        return;
    array_for_each (listed, &listing) {
        struct known_process *known = find_pid(descendants, listed->pid);
        if (!known || known->inode != listed->inode) {
            if (!process_read(listed->pid, &process) || process.is_copy)
                continue;
            descendants_trace(descendants, &process);
            known = find(descendants, &process);
        }
        if (known) {
            known->inode = listed->inode;
            known->is_listed = true;
        }
    }
    array_free(&listing);
    forget_ended(descendants);
}

void descendants_set_requester(struct descendants *descendants, pid_t pid)
{
    struct process process;

    descendants->requester = pid;
    for (bool is_read = process_read(pid, &process); is_read; is_read = step_to_parent(&process)) {
        struct known_process *known = find(descendants, &process);
        if (!known || known->kinship != KIN_DESCENDANT)
            return;
        if (known->pid == pid)
            known->kinship = KIN_REQUESTER;
        else
            known->is_above_requester = true;
    }
}

// The daemon itself is a descendant if a root started it, or has adopted it.
bool descendants_is_waiting(const struct descendants *descendants, pid_t pid)
{
    const struct known_process *known = find_pid(descendants, pid);
    const struct known_process *requester = find_pid(descendants, descendants->requester);

    return pid == getpid() || (known && known->is_above_requester && requester &&
                               requester->kinship == KIN_REQUESTER && is_running(requester));
}

struct known_process *descendants_find(const struct descendants *descendants,
                                       const struct process *process)
{
    struct known_process *known = find(descendants, process);

    return known && known->kinship != KIN_NONE ? known : NULL;
}

unsigned descendants_count(const struct descendants *descendants)
{
    unsigned count = 0;

    array_for_each (known, &descendants->known)
        count += known->kinship == KIN_DESCENDANT && !known->has_ended;
    return count;
}

static bool is_any_at_work(const struct descendants *descendants)
{
    array_for_each (known, &descendants->known)
        if (known->kinship == KIN_DESCENDANT && is_running(known) &&
            !descendants_is_waiting(descendants, known->pid))
            return true;
    return false;
}

bool descendants_are_gone(struct descendants *descendants)
{
    bool were_gone = descendants->were_gone;

    if (!is_any_at_work(descendants))
        descendants_scan(descendants);
    descendants->were_gone = !is_any_at_work(descendants);
    return were_gone && descendants->were_gone;
}
