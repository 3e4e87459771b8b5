#include "client/session/presence.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"

// A process leaves its file behind. A daemon removes such files, but there may be none, so one new
// process in so many does it too.
enum { SWEEP_ONE_IN = 32, SWEEP_BUFFER_SIZE = 32768 };

union presence_page presence_page;

static char chosen_socket[SOCKET_PATH_SIZE];
static char record_socket[SOCKET_PATH_SIZE];
static bool is_unreachable; // the chosen socket's path is too long

static struct runtime_paths paths;
static bool has_file;

// The path is made absolute, since the program may change its folder.
static bool read_path(const char *variable, struct text path)
{
    const char *value = secure_getenv(variable);

    if (!value || !*value)
        return true;
    if (*value != '/') {
        if (!getcwd(path.buffer, path.size))
            return false;
        path.length = strlen(path.buffer);
        text_add(&path, "/");
    }
    text_add(&path, value);
    return !path.is_cut;
}

void presence_configure(void)
{
    is_unreachable = !read_path(SOCKET_VARIABLE, TEXT_IN(chosen_socket));
    if (!read_path(RECORD_VARIABLE, TEXT_IN(record_socket)))
        record_socket[0] = '\0';
}

static void sweep(int folder)
{
    char *entries = pages_map(SWEEP_BUFFER_SIZE);
    long size = entries ? system_call(SYS_getdents64, folder, entries, SWEEP_BUFFER_SIZE) : 0;

    for (long offset = 0; offset < size;) {
        const struct dirent64 *entry = (const void *)(entries + offset);
        presence_sweep_file(folder, entry->d_name);
        offset += entry->d_reclen;
    }
    pages_unmap(entries, SWEEP_BUFFER_SIZE);
}

// Writing past RLIMIT_FSIZE would raise SIGXFSZ.
static bool may_write_file(void)
{
    struct rlimit limit = {0};

    system_call(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    return limit.rlim_cur >= sizeof(struct presence);
}

static void create_file(int folder, uint64_t random)
{
    char file_name[40];
    struct text name = TEXT_IN(file_name);

    text_add(&name, PRESENCE_PREFIX);
    text_add_number(&name, (uint64_t)getpid(), 10);
    text_add(&name, "-");
    text_add_number(&name, random >> 24, 16);

    int file = (int)system_call(SYS_openat, folder, file_name,
                                O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    system_call(SYS_fchmod, file, 0600); // whatever the umask

    // Writing the page reserves its storage now; a store to a hole in a full disk would be SIGBUS.
    if (system_call(SYS_flock, file, LOCK_EX | LOCK_NB) == 0 &&
        system_call(SYS_write, file, &presence_page, sizeof(struct presence)) ==
            sizeof(struct presence) &&
        pages_share(&presence_page, sizeof presence_page, file, 0))
        has_file = true;
    else
        system_call(SYS_unlinkat, folder, file_name, 0);
    system_call(SYS_close, file);
}

void presence_create(void)
{
    int saved_errno = errno;
    uid_t user = geteuid();
    uint64_t random = clock_random();
    struct stat namespace = {0};

    pages_replace(&presence_page, sizeof presence_page);
    presence_page.shared.magic = PRESENCE_MAGIC;
    presence_page.shared.version = STREAM_VERSION;
    if (system_call(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &namespace, 0) == 0)
        presence_page.shared.pid_namespace = namespace.st_ino;
    // Not 0, and not a value that a thread may remember from before a fork.
    atomic_store_explicit(&presence_page.shared.client_changes, (uint32_t)(random >> 34) + 1,
                          memory_order_release);

    has_file = false;
    runtime_paths_find(&paths, chosen_socket, user);
    int folder = is_unreachable || !may_write_file() ? -1 : runtime_folder_open(&paths, user);
    if (folder >= 0) {
        if ((random >> 48) % SWEEP_ONE_IN == 0)
            sweep(folder);
        create_file(folder, random);
        system_call(SYS_close, folder);
    }
    errno = saved_errno;
}

void presence_announce_change(void)
{
    atomic_fetch_add_explicit(&presence_page.shared.client_changes, 1, memory_order_release);
}

void presence_add_heap(const char *name)
{
    struct presence *shared = &presence_page.shared;
    size_t used = 0;

    while (used < sizeof shared->heap_names && shared->heap_names[used])
        used += strnlen(shared->heap_names + used, sizeof shared->heap_names - used) + 1;
    if (used + strlen(name) < sizeof shared->heap_names)
        memcpy(shared->heap_names + used, name, strlen(name) + 1);
    shared->heap_count++;
}

const char *presence_record_socket(void)
{
    return record_socket[0] ? record_socket : NULL;
}

const char *presence_socket(enum inviter inviter)
{
    if (is_unreachable)
        return NULL;
    // A setuid or setgid program shows its addresses to nobody but root.
    if (inviter == INVITER_OWN && !getauxval(AT_SECURE))
        return paths.socket;
    return paths.is_default ? SYSTEM_SOCKET : NULL;
}

bool presence_is_wanted_by(const char *socket)
{
    char buffer[SOCKET_PATH_SIZE + sizeof STANDING_SUFFIX];
    struct text path = TEXT_IN(buffer);

    // A default folder that we could not use may be someone else's, and so may a socket in it.
    if (!socket || (paths.is_default && !has_file && strcmp(socket, SYSTEM_SOCKET) != 0))
        return false;
    text_add(&path, socket);
    text_add(&path, STANDING_SUFFIX);
    return system_call(SYS_faccessat, AT_FDCWD, buffer, F_OK) == 0;
}
