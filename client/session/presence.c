#include "client/session/presence.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/base/pages.h"
#include "common/text.h"

// A process leaves its file behind. A daemon removes such files, but there may be none, so one new
// process in so many does it too.
enum { SWEEP_ONE_IN = 32, SWEEP_BUFFER_SIZE = 32768 };

union presence_page presence_page;

static char chosen_socket[SOCKET_PATH_SIZE];
static char record_socket[SOCKET_PATH_SIZE];
static char followed_socket[SOCKET_PATH_SIZE];
static bool is_unreachable; // it is unlisted, or the chosen socket's path is too long

static struct runtime_paths paths;
static bool has_file;
static bool is_shared; // the page is a file's, or a session's
static bool is_own;
static bool is_lent;
static _Atomic bool stays_awake;

const char *presence_find_variable(char **environment, const char *name)
{
    size_t length = strlen(name);

    for (; environment && *environment && !getauxval(AT_SECURE); environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return "";
}

// The path is made absolute, since the program may change its folder.
static bool read_path(const char *value, struct text path)
{
    if (*value && *value != '/') {
        if (system_call(SYS_getcwd, path.buffer, path.size) < 0 || path.buffer[0] != '/')
            return false;
        path.length = strlen(path.buffer);
        text_add(&path, "/");
    }
    text_add(&path, value);
    return !path.is_cut;
}

void presence_configure(char **environment)
{
    if (is_unreachable)
        return;
    is_unreachable =
        !read_path(presence_find_variable(environment, SOCKET_VARIABLE), TEXT_IN(chosen_socket));
    if (!read_path(presence_find_variable(environment, RECORD_VARIABLE), TEXT_IN(record_socket)))
        record_socket[0] = '\0';
}

void presence_stay_unlisted(void)
{
    is_unreachable = true;
}

void presence_follow(const char *socket)
{
    text_add(&TEXT_IN(followed_socket), socket ? socket : "");
}

void *presence_lend(const char *socket)
{
    is_lent = socket && text_equals(socket, followed_socket);
    is_lent &= is_own && !has_file && !stays_awake;
    is_shared |= is_lent;
    return is_lent ? &presence_page : NULL;
}

// Not 0, and not a value that a thread may remember from before a fork or from another page.
void presence_renew(void)
{
    atomic_store_explicit(&presence_page.shared.client_changes,
                          (uint32_t)(clock_random() >> 34) + 1, memory_order_release);
    if (stays_awake)
        presence_wake();
}

// A new page would be 0 for an instant.
void presence_take_back(void)
{
    if (is_lent && !stays_awake && pages_replace(&presence_page, sizeof presence_page)) {
        is_shared = is_lent = false;
        presence_renew();
    }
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

// Returns where the file is mapped, which is `address` unless that is NULL.
static void *create_file(int folder, uint64_t random, void *address)
{
    char file_name[40];
    struct text name = TEXT_IN(file_name);
    void *mapping = NULL;

    text_add(&name, PRESENCE_PREFIX);
    text_add_number(&name, (uint64_t)system_call(SYS_getpid), 10);
    text_add(&name, "-");
    text_add_number(&name, random >> 24, 16);

    int file = (int)system_call(SYS_openat, folder, file_name,
                                O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return NULL;
    system_call(SYS_fchmod, file, 0600); // whatever the umask

    // Writing the page reserves its storage now; a store to a hole in a full disk would be SIGBUS.
    if (system_call(SYS_flock, file, LOCK_EX | LOCK_NB) == 0 &&
        system_call(SYS_write, file, &presence_page, sizeof(struct presence)) ==
            sizeof(struct presence))
        mapping = pages_share(address, sizeof presence_page, file, 0);
    if (!mapping)
        system_call(SYS_unlinkat, folder, file_name, 0);
    system_call(SYS_close, file);
    return mapping;
}

static void *publish(void *address)
{
    uint64_t random = clock_random();
    struct stat namespace = {0};
    void *mapping = NULL;

    presence_page.shared.magic = PRESENCE_MAGIC;
    presence_page.shared.version = STREAM_VERSION;
    presence_renew();
    if (is_unreachable || !system_begin(NEEDED_TO_BE_FOUND))
        return NULL;

    uid_t user = (uid_t)system_call(SYS_geteuid);
    if (system_call(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &namespace, 0) == 0)
        presence_page.shared.pid_namespace = namespace.st_ino;
    runtime_paths_find(&paths, chosen_socket, user);
    int folder = may_write_file() ? runtime_folder_open(&paths, user) : -1;
    if (folder >= 0) {
        if ((random >> 48) % SWEEP_ONE_IN == 0)
            sweep(folder);
        mapping = create_file(folder, random, address);
        system_call(SYS_close, folder);
    }
    system_end();
    return mapping;
}

void presence_create(void)
{
    is_own = !is_shared || pages_replace(&presence_page, sizeof presence_page);
    is_lent = false;
    if (is_own) {
        memset(&presence_page.shared, 0, sizeof presence_page.shared);
        is_shared = has_file = publish(&presence_page);
    }
}

bool presence_is_own(void)
{
    return is_own;
}

void presence_create_aside(enum obstacle obstacle)
{
    presence_page.shared.join_error = JOIN_OBSTACLE + obstacle;
    void *mapping = publish(NULL);

    has_file = mapping;
    if (mapping)
        system_call(SYS_madvise, mapping, sizeof presence_page, MADV_DONTFORK);
}

void presence_announce_change(void)
{
    atomic_fetch_add_explicit(&presence_page.shared.client_changes, 1, memory_order_release);
}

void presence_wake(void)
{
    uint32_t resting = 0;

    atomic_compare_exchange_strong(&presence_page.shared.daemon_changes, &resting, 1);
}

bool presence_rest(uint32_t changes)
{
    bool rests = is_own && changes && !stays_awake &&
                 atomic_compare_exchange_strong(&presence_page.shared.daemon_changes, &changes, 0);

    if (stays_awake)
        presence_wake();
    return rests;
}

void presence_stay_awake(void)
{
    stays_awake = true;
    presence_wake();
}

void presence_add_heap(const char *name)
{
    struct presence *shared = &presence_page.shared;
    size_t used = 0;

    if (!is_own)
        return;
    while (used < sizeof shared->heap_names && shared->heap_names[used])
        used += strnlen(shared->heap_names + used, sizeof shared->heap_names - used) + 1;
    if (used + strlen(name) < sizeof shared->heap_names)
        memcpy(shared->heap_names + used, name, strlen(name) + 1);
    shared->heap_count++;
}

bool presence_is_recorded(void)
{
    return record_socket[0];
}

// Under `heaptap record` the program waits for the daemon, so the lock may be held for longer.
uint64_t presence_timeout(void)
{
    return MILLISECONDS(presence_is_recorded() ? 10000 : 1000);
}

const char *presence_socket(enum inviter inviter)
{
    if (is_unreachable || !paths.socket[0])
        return NULL;
    // A setuid or setgid program shows its addresses to nobody but root.
    if (inviter == INVITER_OWN && !getauxval(AT_SECURE))
        return paths.socket;
    return paths.is_default ? SYSTEM_SOCKET : NULL;
}

static bool is_waiting(const char *socket)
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

int presence_list_waiting(const char *sockets[PRESENCE_SOCKETS])
{
    const char *own = presence_socket(INVITER_OWN);
    const char *system = presence_socket(INVITER_SYSTEM);
    int count = 0;

    if (presence_is_recorded())
        sockets[count++] = record_socket;
    if (followed_socket[0])
        sockets[count++] = followed_socket;
    if (is_waiting(own))
        sockets[count++] = own;
    if (system && !(own && strcmp(system, own) == 0) && is_waiting(system))
        sockets[count++] = system;
    return count;
}
