#include "daemon/server/session/exec_watch.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/process/executable.h"
#include "daemon/server/session/internal.h"

enum { REMEMBERED_HELLOS = 1024 };

// Even a static program may have libheaptap in it, and any program may be slow to start.
static const uint64_t HINDERED_TIMEOUT = 2 * SECOND;
static const uint64_t USUAL_TIMEOUT = 30 * SECOND;

struct expected {
    pid_t pid; // in the announcer's namespace; 0 if unknown
    pid_t announcer;
    uint32_t ticket;
    enum exec_hindrance hindrance;
    char *path;
    uint64_t time;
    bool is_command;

    bool is_inspected; // few are waited for long enough to need what follows
    bool has_our_pid;  // its pid means the same to us
    enum executable_kind kind;
    bool is_due;
};

struct exec_watch {
    struct session *session;
    bool ignores_children;
    uint64_t pid_namespace;
    ARRAY(struct expected) expected;
    ARRAY(uint64_t) noted; // a hash of each name with its cause

    // A child of posix_spawn() is announced when that returns, and may say hello before.
    pid_t unexpected[REMEMBERED_HELLOS];
    size_t unexpected_count;
};

struct exec_watch *exec_watch_create(struct session *session, bool ignores_children)
{
    struct exec_watch *watch = memory_zeroed(1, sizeof *watch);

    watch->session = session;
    watch->ignores_children = ignores_children;
    watch->pid_namespace = process_pid_namespace(getpid());
    return watch;
}

void exec_watch_destroy(struct exec_watch *watch)
{
    array_for_each (expected, &watch->expected)
        free(expected->path);
    array_free(&watch->expected);
    array_free(&watch->noted);
    free(watch);
}

void exec_watch_expect_command(struct exec_watch *watch, pid_t pid, const char *path)
{
    *array_push(&watch->expected) = (struct expected){pid, getpid(), .path = memory_copy_text(path),
                                                      .time = units_now(), .is_command = true};
}

static void forget(struct exec_watch *watch, struct expected *expected)
{
    free(expected->path);
    *expected = watch->expected.items[--watch->expected.count];
}

static bool is_in_other_namespace(const struct exec_watch *watch, pid_t pid)
{
    uint64_t namespace = process_pid_namespace(pid);
    return namespace && namespace != watch->pid_namespace;
}

static bool take_early_hello(struct exec_watch *watch, pid_t pid)
{
    for (size_t i = 0; i < REMEMBERED_HELLOS; i++) {
        if (watch->unexpected[i] == pid) {
            watch->unexpected[i] = 0;
            return true;
        }
    }
    return false;
}

static void withdraw(struct exec_watch *watch, struct client *client, uint32_t ticket)
{
    if (client->announced_exec == ticket)
        client->announced_exec = 0;
    array_for_each (expected, &watch->expected) {
        if (expected->announcer == client->pid && expected->ticket == ticket) {
            forget(watch, expected);
            return;
        }
    }
}

static void take(struct exec_watch *watch, struct client *client, const struct ring_exec *exec,
                 uint32_t ticket)
{
    bool is_own = exec->kind == EXEC_DIRECT && exec->pid == client->own_pid;

    if (exec->kind == EXEC_FAILED) {
        withdraw(watch, client, exec->failed_ticket);
        return;
    }
    if ((watch->ignores_children && !is_own) ||
        (exec->kind == EXEC_SPAWNED && take_early_hello(watch, exec->pid)))
        return;

    if (is_own)
        client->announced_exec = ticket;
    *array_push(&watch->expected) = (struct expected){
        .pid = exec->pid > 0 ? exec->pid : 0,
        .announcer = client->pid,
        .ticket = ticket,
        .hindrance = exec->hindrance,
        .path = memory_format("%.*s", (int)sizeof exec->path, exec->path),
        .time = units_now(),
    };
}

void exec_watch_read(struct exec_watch *watch, struct client *client)
{
    struct ring_status *status = client->ring.status;
    uint32_t changes = status->exec_changes;

    if (!watch || changes == client->exec_changes)
        return;
    client->exec_changes = changes;
    for (struct ring_exec *slot = status->execs; slot < status->execs + EXEC_SLOTS; slot++) {
        uint32_t ticket = slot->ticket;
        if (ticket >= FIRST_EXEC_TICKET &&
            atomic_compare_exchange_strong(&slot->ticket, &ticket, EXEC_SLOT_BUSY)) {
            take(watch, client, slot, ticket);
            slot->ticket = EXEC_SLOT_FREE;
        }
    }
}

static void read_all(struct exec_watch *watch)
{
    array_for_each (client, &watch->session->clients)
        exec_watch_read(watch, *client);
}

static bool meet(struct exec_watch *watch, pid_t pid)
{
    array_for_each (expected, &watch->expected) {
        if (expected->pid == pid) {
            forget(watch, expected);
            return true;
        }
    }
    return false;
}

pid_t exec_watch_take_hello(struct exec_watch *watch, pid_t pid)
{
    pid_t own_pid = is_in_other_namespace(watch, pid) ? process_own_pid(pid) : pid;

    read_all(watch);
    if (meet(watch, pid) || meet(watch, own_pid))
        return own_pid;

    watch->unexpected[watch->unexpected_count++ % REMEMBERED_HELLOS] = pid;
    if (own_pid != pid)
        watch->unexpected[watch->unexpected_count++ % REMEMBERED_HELLOS] = own_pid;
    return own_pid;
}

// Why the program cannot join, and the way out; or NULL if no reason is known.
static const char *known_cause(const struct expected *expected)
{
    switch (expected->kind) {
    case EXECUTABLE_STATIC:
        return "it is linked statically, so the malloc shim cannot be loaded into it; link it "
               "dynamically, or link libheaptap.a and report its allocations";
    case EXECUTABLE_32_BIT:
        return "it is a 32-bit program, and heaptap profiles 64-bit ones";
    case EXECUTABLE_FOREIGN:
        return "it is built for another processor";
    case EXECUTABLE_PRIVILEGED:
        return "it is setuid, setgid or has capabilities, so the loader ignores the malloc shim; "
               "profile a copy without them, or run heaptap as the file's owner";
    default:
        break;
    }

    switch (expected->hindrance) {
    case EXEC_LOSES_ENVIRONMENT:
        return "it was started without our LD_PRELOAD or " RECORD_VARIABLE
               " in its environment; pass both on";
    case EXEC_IS_SANDBOXED:
        return "its seccomp filter forbids the calls that joining a session takes; allow them";
    case EXEC_IS_CUT_OFF:
        return "it cannot reach the malloc shim or heaptap's socket, as after chroot or a change "
               "of user";
    default:
        return NULL;
    }
}

static void note(struct exec_watch *watch, const struct expected *expected, bool has_ended)
{
    const char *name = *basename(expected->path) ? basename(expected->path) : "a program";
    const char *cause = known_cause(expected);
    bool is_loss = true;
    char pid[32] = "";
    struct error text;

    // The shim says hello before any of the program's own code runs.
    if (!cause && has_ended && expected->kind == EXECUTABLE_ORDINARY && !expected->is_command) {
        cause = "it ended before it had started, as when it is killed at once or lacks a library";
        is_loss = false;
    } else if (!cause && expected->kind == EXECUTABLE_UNKNOWN) {
        cause = "it did not load libheaptap, and may be static; its file could not be read to tell";
    } else if (!cause) {
        cause = "it did not load libheaptap; it must be a glibc program that is linked "
                "dynamically, and must get past the loader";
    }

    // A build may run one program thousands of times.
    uint64_t hash = hash_pair(hash_bytes(name, strlen(name)), (uintptr_t)cause);
    array_for_each (noted, &watch->noted)
        if (*noted == hash)
            return;
    *array_push(&watch->noted) = hash;

    if (expected->pid)
        snprintf(pid, sizeof pid, " (pid %d)", expected->pid);
    error_set(&text, 0, "%s%s is not in this profile: %s", name, pid, cause);
    if (is_loss)
        session_note_absent(watch->session, name, text.text);
    else
        session_note(watch->session, false, text.text);
}

static bool has_ended(const struct expected *expected)
{
    return !expected->pid || (expected->has_our_pid && !process_start(expected->pid));
}

// The first child that a process starts in a new pid namespace is 1 there.
static void inspect(const struct exec_watch *watch, struct expected *expected)
{
    expected->is_inspected = true;
    expected->kind = executable_inspect(expected->path);
    expected->has_our_pid =
        expected->pid != 1 && !is_in_other_namespace(watch, expected->announcer);
}

// A static program may be a launcher that loads a dynamic one at its leisure, as valgrind's is.
static uint64_t timeout_of(const struct expected *expected)
{
    bool may_be_launcher = expected->kind == EXECUTABLE_STATIC && !expected->is_command;

    return known_cause(expected) && !may_be_launcher ? HINDERED_TIMEOUT : USUAL_TIMEOUT;
}

// At the end, a program that is still starting is among the command's survivors.
void exec_watch_check(struct exec_watch *watch, bool is_last)
{
    uint64_t now = units_now();

    read_all(watch);
    array_for_each (expected, &watch->expected) {
        if (!expected->is_inspected)
            inspect(watch, expected);
        bool is_hindered = known_cause(expected);
        expected->is_due = has_ended(expected) || (is_last && is_hindered) ||
                           now > expected->time + timeout_of(expected);
    }

    // One that has just ended may first have said that its exec failed.
    read_all(watch);
    for (size_t i = watch->expected.count; i-- > 0;) {
        struct expected *expected = &watch->expected.items[i];
        if (expected->is_due) {
            note(watch, expected, has_ended(expected));
            forget(watch, expected);
        }
    }
}
