#include "daemon/attach/namespace_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "daemon/process/descriptor.h"
#include "daemon/process/process.h"

enum { SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC };

uint64_t namespace_socket_identity(pid_t pid)
{
    int space = process_open(pid, "ns/net", O_PATH);
    struct stat status;
    uint64_t inode = space >= 0 && fstat(space, &status) == 0 ? status.st_ino : 0;

    descriptor_close(space);
    return inode;
}

// The user who made a container has every capability in its user namespace, but only from inside.
static bool enter(int space, int owner)
{
    return setns(space, CLONE_NEWNET) == 0 ||
           (errno == EPERM && owner >= 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
            setns(owner, CLONE_NEWUSER) == 0 && setns(space, CLONE_NEWNET) == 0);
}

// Runs in the child, and returns its exit status: 0 or an errno.
static int replace_from_inside(int space, int owner, int fd)
{
    if (!enter(space, owner))
        return errno == EINVAL ? EPERM : errno; // the owner is the namespace that we are in

    int made = socket(AF_UNIX, SOCKET_TYPE, 0);
    int code = made < 0 || dup3(made, fd, O_CLOEXEC) < 0 ? errno : 0;
    descriptor_close(made);
    return code;
}

// A socket belongs for good to the namespace in which it was made, and there is no way back out of
// a user namespace. So a child makes it. The child shares our descriptors, runs none of our signal
// handlers, and sends no SIGCHLD.
static int move_into(int space, int fd)
{
    int owner = ioctl(space, NS_GET_USERNS);
    sigset_t all, before;
    int status = 0;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
    if (child == 0)
        syscall(SYS_exit, replace_from_inside(space, owner, fd));

    int result = child < 0 || waitpid(child, &status, __WALL) < 0 ? -errno : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    descriptor_close(owner);
    if (result < 0)
        return result;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

static int move_beside(pid_t pid, int fd, struct error *error)
{
    if (namespace_socket_identity(pid) == namespace_socket_identity(getpid()))
        return 0;

    int space = process_open(pid, "ns/net", O_RDONLY);
    if (space < 0 && (errno == ENOENT || errno == ESRCH))
        return error_set(error, ESRCH, "it has ended");
    if (space < 0)
        return error_set(error, errno, "cannot open its network namespace: %m");

    int result = move_into(space, fd);
    close(space);
    if (result == -EPERM || result == -EACCES)
        return error_set(error, EPERM,
                         "it is in another network namespace, and entering that takes "
                         "CAP_SYS_ADMIN; run heaptap with sudo on the host, or in that namespace");
    return result < 0 ? error_set(error, -result, "cannot enter its network namespace: %m") : 0;
}

int namespace_socket_listen(pid_t pid, const char *name, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);

    if (name[0] != '@' || length > sizeof address.sun_path)
        return error_set(error, EINVAL, "%s is no name for an abstract socket", name);
    memcpy(address.sun_path + 1, name + 1, length - 1);

    int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (fd < 0)
        return error_set(error, errno, "cannot make a socket for it: %m");

    // We listen ourselves, so that a peer is told our credentials and not the child's.
    int result = move_beside(pid, fd, error);
    if (result == 0 &&
        (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0))
        result = error_set(error, errno, "cannot listen on %s in its network namespace: %m", name);
    if (result == 0)
        return fd;
    close(fd);
    return result;
}
