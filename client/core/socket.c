#include "client/core/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "client/core/system.h"
#include "common/text.h"

// Higher numbers would make the kernel grow the process's descriptor table.
enum { HIGHEST_DESCRIPTOR = 1023, DESCRIPTOR_MARGIN = 8 };

// Patience is spent in steps, so that the time a process spends stopped counts as one step.
static const uint64_t STEP = MILLISECONDS(10);

int socket_connect(const char *path, uint64_t patience)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct text name = TEXT_IN(address.sun_path);

    text_add(&name, path);
    int fd = (int)system_call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fd;

    for (uint64_t waited = 0;; waited += STEP) {
        int result = (int)system_call(SYS_connect, fd, &address, sizeof address);
        if (result == 0)
            return fd;
        if (result != -EAGAIN || waited >= patience) {
            system_call(SYS_close, fd);
            return result;
        }
        system_sleep(STEP); // the listener's backlog is full
    }
}

int socket_send(int fd, const void *bytes, size_t size)
{
    // The kernel never splits a message as small as a record.
    long sent = system_call(SYS_sendto, fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent < 0)
        return (int)sent;
    return (size_t)sent == size ? 0 : -EIO;
}

static bool wait_readable(int fd, uint64_t patience)
{
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    struct timespec left = system_duration(STEP);

    for (uint64_t waited = 0; waited < patience;) {
        long result = system_call(SYS_ppoll, &wanted, 1, &left);
        if (result == -EINTR)
            continue; // with what is left of the step
        if (result != 0)
            return result > 0;
        waited += STEP;
        left = system_duration(STEP);
    }
    return false;
}

int socket_receive_with_file(int fd, void *bytes, size_t size, uint64_t patience)
{
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(int))] = {0};
    struct iovec part = {bytes, size};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    int file;

    if (!wait_readable(fd, patience))
        return -1;
    long received = system_call(SYS_recvmsg, fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (received <= 0 || !header || header->cmsg_type != SCM_RIGHTS ||
        header->cmsg_len != sizeof control)
        return -1;

    memcpy(&file, CMSG_DATA(header), sizeof file);
    if ((size_t)received == size)
        return file;
    system_call(SYS_close, file);
    return -1;
}

void socket_keep(struct kept_socket *kept, int fd)
{
    struct rlimit limit = {0};
    struct stat status = {0};

    system_call(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    long highest = limit.rlim_cur > HIGHEST_DESCRIPTOR ? HIGHEST_DESCRIPTOR : (long)limit.rlim_cur;
    long moved = system_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, highest - DESCRIPTOR_MARGIN);
    if (moved >= 0) {
        system_call(SYS_close, fd);
        fd = (int)moved;
    }

    system_call(SYS_fstat, fd, &status);
    *kept = (struct kept_socket){fd, status.st_dev, status.st_ino};
}

bool socket_is_ours(const struct kept_socket *kept)
{
    struct stat status = {0};

    return kept->fd >= 0 && system_call(SYS_fstat, kept->fd, &status) == 0 &&
           status.st_dev == kept->device && status.st_ino == kept->inode;
}

void socket_release(struct kept_socket *kept)
{
    if (socket_is_ours(kept))
        system_call(SYS_close, kept->fd);
    kept->fd = -1;
}
