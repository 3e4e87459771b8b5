#include "daemon/server/socket/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/process/descriptor.h"
#include "daemon/server/socket/wire.h"

int endpoint_find_paths(struct runtime_paths *paths, const char *option, struct error *error)
{
    const char *given = option ? option : getenv(SOCKET_VARIABLE);
    char *folder = given && given[0] && given[0] != '/' ? getcwd(NULL, 0) : NULL;
    char *socket = folder ? memory_format("%s/%s", folder, given) : NULL;
    int result = 0;

    if (!runtime_paths_find(paths, socket ? socket : given, geteuid()))
        result = error_set(error, ENAMETOOLONG,
                           "the socket's path %s is longer than %d bytes; choose a shorter one",
                           socket ? socket : given, SOCKET_PATH_SIZE - 1);
    free(socket);
    free(folder);
    return result;
}

static int prepare_folders(struct runtime_paths *paths, struct error *error)
{
    const mode_t for_everyone = S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH;

    if (strcmp(paths->socket, SYSTEM_SOCKET) == 0 && mkdir(SYSTEM_FOLDER, for_everyone) == 0)
        chmod(SYSTEM_FOLDER, for_everyone);

    int folder = runtime_folder_open(paths, geteuid());
    if (folder == -EPERM)
        return error_set(error, EPERM, "%s belongs to another user; remove it, or use --socket",
                         paths->folder);
    if (folder < 0)
        return error_set(error, -folder, "cannot use the folder of %s: %m", paths->socket);
    close(folder);
    return 0;
}

static int refuse_live(const char *socket, struct error *error)
{
    return error_set(error, EADDRINUSE,
                     "a daemon is already listening on %s; stop it, or choose another --socket",
                     socket);
}

// The lock file stays, since removing it would let two daemons lock two files.
static int take_lock(const char *socket, struct error *error)
{
    char *path = memory_format("%s.lock", socket);
    int lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    int result = lock;

    if (lock < 0) {
        result = error_set(error, errno, "cannot open %s: %m", path);
    } else if (flock(lock, LOCK_EX | LOCK_NB) < 0) {
        result = refuse_live(socket, error);
        close(lock);
    }
    free(path);
    return result;
}

static int replace_socket(const char *path, struct error *error)
{
    struct stat status;

    if (lstat(path, &status) == 0) {
        if (!S_ISSOCK(status.st_mode))
            return error_set(error, EEXIST,
                             "%s exists and is not a socket; choose another --socket", path);
        int probe = wire_connect(path);
        descriptor_close(probe);
        if (probe >= 0 || probe == -EPROTOTYPE)
            return refuse_live(path, error);
        unlink(path);
    }

    // Root serves every user, each by their credentials. Anyone else serves only themselves.
    int socket = wire_listen(path, geteuid() == 0 ? DEFFILEMODE : S_IRUSR | S_IWUSR);
    return socket < 0 ? error_set(error, -socket, "cannot listen on %s: %m", path) : socket;
}

int endpoint_open(struct endpoint *endpoint, const struct runtime_paths *paths, struct error *error)
{
    *endpoint = (struct endpoint){*paths};
    int result = prepare_folders(&endpoint->paths, error);

    if (result < 0)
        return result;
    paths = &endpoint->paths;
    endpoint->lock = take_lock(paths->socket, error);
    if (endpoint->lock < 0)
        return endpoint->lock;

    endpoint->socket = replace_socket(paths->socket, error);
    if (endpoint->socket < 0) {
        close(endpoint->lock);
        return endpoint->socket;
    }
    endpoint_set_standing(endpoint, false);
    return 0;
}

void endpoint_set_standing(const struct endpoint *endpoint, bool is_standing)
{
    char *path = memory_format("%s" STANDING_SUFFIX, endpoint->paths.socket);

    if (is_standing)
        mknod(path, S_IFREG | S_IRUSR, 0);
    else
        unlink(path);
    free(path);
}

void endpoint_remove(struct endpoint *endpoint)
{
    endpoint_set_standing(endpoint, false);
    unlink(endpoint->paths.socket);
    close(endpoint->lock);
}
