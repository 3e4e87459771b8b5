#include "daemon/process/registry.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/futex.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/process/process.h"

// A process in a pid namespace below ours.
struct nested_process {
    uint64_t namespace;
    pid_t own_pid;
    pid_t pid;
};

struct scan {
    registry_visitor *visit;
    void *context;
    const struct table *skipped;
    bool is_default;
    uint64_t namespace;
    bool has_listed_nested;
    ARRAY(struct nested_process) nested;
};

static void list_nested(struct scan *scan)
{
    DIR *proc = opendir("/proc");

    scan->has_listed_nested = true;
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        uint64_t namespace = pid > 0 ? process_pid_namespace(pid) : 0;
        if (namespace && namespace != scan->namespace)
            *array_push(&scan->nested) =
                (struct nested_process){namespace, process_own_pid(pid), pid};
    }
    if (proc)
        closedir(proc);
}

static pid_t translate_pid(struct scan *scan, uint64_t namespace, pid_t own_pid)
{
    if (namespace == 0 || namespace == scan->namespace)
        return own_pid;

    if (!scan->has_listed_nested)
        list_nested(scan);
    array_for_each (process, &scan->nested)
        if (process->namespace == namespace && process->own_pid == own_pid)
            return process->pid;
    return 0;
}

// Root writes to what it opens here, so this must be a presence file and not a link to another.
static bool read_entry(struct registry_entry *entry)
{
    struct presence *presence = &entry->presence;
    struct stat status;

    if (fstat(entry->file, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1 ||
        pread(entry->file, presence, sizeof *presence, 0) != sizeof *presence ||
        presence->magic != PRESENCE_MAGIC)
        return false;

    entry->file_owner = status.st_uid;
    presence->session_id.name[sizeof presence->session_id.name - 1] = '\0';
    presence->heap_names[sizeof presence->heap_names - 1] = '\0';
    return true;
}

// The table keeps the lower half of a key, and the upper half stands in for an index.
void registry_skip(struct table *skipped, uint64_t key)
{
    table_add(skipped, key, (uint32_t)(key >> 33));
}

static bool is_skipped(const struct scan *scan, uint64_t key)
{
    table_for_each_match (match, scan->skipped, key)
        if (match.index == key >> 33)
            return true;
    return false;
}

static void visit_file(struct scan *scan, int folder, const char *name, ino_t inode)
{
    struct registry_entry entry = {.key = hash_pair(inode, hash_bytes(name, strlen(name))),
                                   .follows_system = scan->is_default};
    size_t prefix = strlen(PRESENCE_PREFIX);

    if (strncmp(name, PRESENCE_PREFIX, prefix) != 0 || is_skipped(scan, entry.key) ||
        presence_sweep_file(folder, name))
        return;
    entry.file = openat(folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (entry.file < 0)
        return;

    if (read_entry(&entry)) {
        pid_t own_pid = (pid_t)strtol(name + prefix, NULL, 10);
        entry.pid = translate_pid(scan, entry.presence.pid_namespace, own_pid);
        if (entry.pid > 0)
            scan->visit(scan->context, &entry);
    }
    close(entry.file);
}

static void visit_folder(struct scan *scan, const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        visit_file(scan, fd, entry->d_name, entry->d_ino);
    closedir(folder);
}

void registry_visit(const struct runtime_paths *paths, registry_visitor *visit, void *context)
{
    registry_visit_except(paths, &(struct table){0}, visit, context);
}

void registry_visit_except(const struct runtime_paths *paths, const struct table *skipped,
                           registry_visitor *visit, void *context)
{
    struct scan scan = {visit, context, skipped, paths->is_default,
                        process_pid_namespace(getpid())};
    glob_t folders = {0};

    if (!paths->is_default || geteuid() != 0)
        visit_folder(&scan, paths->folder);
    else if (glob(USER_FOLDER_PREFIX "[0-9]*", GLOB_NOSORT, NULL, &folders) == 0)
        for (size_t i = 0; i < folders.gl_pathc; i++)
            visit_folder(&scan, folders.gl_pathv[i]);

    globfree(&folders);
    array_free(&scan.nested);
}

// A process that has dropped its privileges keeps the file that it made as root.
bool registry_entry_is_credible(const struct registry_entry *entry, uid_t user)
{
    return entry->file_owner == user || entry->file_owner == 0;
}

const struct session_id *registry_entry_session(const struct registry_entry *entry)
{
    const struct session_id *session_id = &entry->presence.session_id;

    if (session_id->daemon_pid &&
        process_is_alive((pid_t)session_id->daemon_pid, session_id->daemon_start))
        return session_id;
    return NULL;
}

void registry_notify(const struct registry_entry *entry)
{
    const size_t offset = offsetof(struct presence, daemon_changes);
    uint32_t count =
        atomic_load_explicit(&entry->presence.daemon_changes, memory_order_relaxed) + 1;

    if (pwrite(entry->file, &count, sizeof count, (off_t)offset) != sizeof count)
        return;

    // The mapping only names the futex. We never touch it, so a shrunken file cannot hurt us.
    char *page = mmap(NULL, sizeof entry->presence, PROT_READ, MAP_SHARED, entry->file, 0);
    if (page != MAP_FAILED) {
        syscall(SYS_futex, page + offset, FUTEX_WAKE, INT32_MAX);
        munmap(page, sizeof entry->presence);
    }
}

static void write_invitation(const struct registry_entry *entry, uint32_t number,
                             const struct session_id *session_id)
{
    bool is_system = entry->follows_system && geteuid() == 0;
    struct {
        uint32_t number, inviter;
        struct session_id session_id;
    } fields = {number, is_system ? INVITER_SYSTEM : INVITER_OWN, *session_id};

    static_assert(offsetof(struct presence, session_id) - offsetof(struct presence, invitation) ==
                      offsetof(__typeof__(fields), session_id),
                  "one write covers both");
    if (pwrite(entry->file, &fields, sizeof fields, offsetof(struct presence, invitation)) > 0)
        registry_notify(entry);
}

void registry_invite(const struct registry_entry *entry, const struct session_id *session_id)
{
    write_invitation(entry, (uint32_t)units_now() | 1, session_id);
}

void registry_dismiss(const struct registry_entry *entry)
{
    write_invitation(entry, 0, &(struct session_id){0});
}
