#include "client/malloc/exec_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client/loader/module.h"
#include "client/session/presence.h"
#include "client/stream/channel.h"
#include "common/text.h"

enum { LONGEST_WAIT_MILLISECONDS = 4000 };

// A process waits for room only until that has once been in vain.
static struct ring_exec *claim(struct ring_status *status)
{
    for (int waited = 0; status->wants_execs; waited++) {
        for (struct ring_exec *slot = status->execs; slot < status->execs + EXEC_SLOTS; slot++) {
            uint32_t state = EXEC_SLOT_FREE;
            if (atomic_compare_exchange_strong(&slot->ticket, &state, EXEC_SLOT_BUSY))
                return slot;
        }
        if (status->has_lost_execs || waited == LONGEST_WAIT_MILLISECONDS) {
            status->has_lost_execs = 1;
            break;
        }
        clock_wait(MILLISECONDS(1));
    }
    return NULL;
}

static uint32_t publish(struct ring_status *status, struct ring_exec *slot)
{
    uint32_t ticket = status->exec_changes++ | FIRST_EXEC_TICKET;

    slot->ticket = ticket;
    status->exec_changes++;
    return ticket;
}

// `prefix` is a name with its equals sign. Returns the value, or an empty text.
static const char *find_variable(char *const *environment, const char *prefix)
{
    size_t length = strlen(prefix);

    for (; environment && *environment; environment++)
        if (strncmp(*environment, prefix, length) == 0)
            return *environment + length;
    return "";
}

static bool is_out_of_reach(const char *path, int mode)
{
    long result = system_call(SYS_faccessat, AT_FDCWD, path, mode);
    return result == -ENOENT || result == -EACCES || result == -ENOTDIR;
}

static enum exec_hindrance find_hindrance(char *const *environment)
{
    const char *sockets[PRESENCE_SOCKETS];
    struct loaded_module shim;

    presence_list_waiting(sockets);
    if (!text_equals(find_variable(environment, RECORD_VARIABLE "="), sockets[0]) ||
        !text_matches("*libheaptap-malloc*", find_variable(environment, "LD_PRELOAD=")))
        return EXEC_LOSES_ENVIRONMENT;
    if (system_forbidden_calls() & calls_needed(NEEDED_TO_JOIN))
        return EXEC_IS_SANDBOXED;
    if (is_out_of_reach(sockets[0], F_OK) ||
        (module_find(find_hindrance, &shim) && is_out_of_reach(shim.map->l_name, R_OK)))
        return EXEC_IS_CUT_OFF;
    return EXEC_UNHINDERED;
}

// Adds the path of a descriptor, or of the working folder, to an empty text.
static void add_folder(struct text *path, int folder)
{
    char link[32];
    struct text name = TEXT_IN(link);

    text_add(&name, "/proc/self/fd/");
    text_add_number(&name, (uint32_t)folder, 10);
    long length = folder == AT_FDCWD
                      ? system_call(SYS_getcwd, path->buffer, path->size) - 1
                      : system_call(SYS_readlinkat, AT_FDCWD, link, path->buffer, path->size - 1);
    path->length = length > 0 ? (size_t)length : 0;
}

// A path that does not fit gives way to the file's name alone.
static void write_path(struct ring_exec *slot, int folder, const char *prefix, size_t prefix_length,
                       const char *name)
{
    struct text path = TEXT_IN(slot->path);

    if (*(prefix_length ? prefix : name) != '/')
        add_folder(&path, folder);
    if (path.length && *name)
        text_add(&path, "/");
    for (size_t i = 0; i < prefix_length; i++)
        text_add(&path, (char[]){prefix[i], '\0'});
    text_add(&path, prefix_length ? "/" : "");
    text_add(&path, name);
    if (path.is_cut)
        text_add(&TEXT_IN(slot->path), basename(name));
}

// As execvp() does.
static void search_path(struct ring_exec *slot, const char *name)
{
    const char *folders = find_variable(environ, "PATH=");

    for (folders = *folders ? folders : "/bin:/usr/bin";; folders++) {
        size_t length = strcspn(folders, ":");
        write_path(slot, AT_FDCWD, folders, length, name);
        folders += length;
        if (!*folders || !is_out_of_reach(slot->path, X_OK))
            return;
    }
}

// The kernel answers a wild pointer with EFAULT, so we must not crash on one first.
static bool may_read(const void *address)
{
    return system_forbidden_calls() & calls_needed(NEEDED_TO_UNWIND)
               ? address != NULL
               : system_can_read((uintptr_t)address);
}

uint32_t exec_queue_add(enum exec_kind kind, pid_t child, int folder, const char *name,
                        char *const *environment)
{
    struct ring_status *status = channel_status();

    if (!status || !status->wants_execs || !may_read(name) ||
        (environment && !may_read((const void *)environment)))
        return 0;

    enum exec_hindrance hindrance = find_hindrance(environment);
    struct ring_exec *slot = kind == EXEC_SHELL && !hindrance ? NULL : claim(status);
    if (!slot)
        return 0;

    slot->kind = kind;
    slot->hindrance = hindrance;
    slot->pid = kind == EXEC_DIRECT ? (pid_t)system_call(SYS_getpid) : child;
    if (folder == ON_PATH && !strchr(name, '/'))
        search_path(slot, name);
    else
        write_path(slot, folder == ON_PATH ? AT_FDCWD : folder, "", 0, name);
    return publish(status, slot);
}

void exec_queue_withdraw(uint32_t ticket)
{
    struct ring_status *status = channel_status();

    if (!ticket)
        return;
    for (struct ring_exec *slot = status->execs; slot < status->execs + EXEC_SLOTS; slot++)
        if (atomic_compare_exchange_strong(&slot->ticket, &(uint32_t){ticket}, EXEC_SLOT_FREE))
            return;

    // The daemon has it already.
    struct ring_exec *slot = claim(status);
    if (slot) {
        slot->kind = EXEC_FAILED;
        slot->failed_ticket = ticket;
        publish(status, slot);
    }
}
