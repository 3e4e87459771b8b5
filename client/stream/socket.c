#include "client/stream/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "client/base/clock.h"
#include "common/text.h"

// The kernel grows a process's descriptor table to fit, from 64 entries. While there are threads,
// that takes it about 10 ms.
enum { HIGHEST_DESCRIPTOR = 1023, HIGHEST_AT_NO_COST = 63, DESCRIPTOR_MARGIN = 8 };

static const uint64_t STEP = MILLISECONDS(10);

static int move_high(int fd, long most)
{
    struct rlimit limit = {0};

    system_call(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    long highest = limit.rlim_cur > (rlim_t)most ? most : (long)limit.rlim_cur;
    long moved = system_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, highest - DESCRIPTOR_MARGIN);
    if (moved < 0)
        return fd;
    system_call(SYS_close, fd);
    return (int)moved;
}

static bool is_ours(const struct own_socket *socket)
{
    struct stat status = {0};

    return socket->fd >= 0 && system_call(SYS_fstat, socket->fd, &status) == 0 &&
           status.st_dev == socket->device && status.st_ino == socket->inode;
}

int socket_connect(struct own_socket *socket, const char *path, uint64_t timeout)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat status = {0};
    bool is_attaching = *path == '@'; // a name in the abstract namespace

    text_add(&TEXT_IN(address.sun_path), path);
    if (is_attaching)
        address.sun_path[0] = '\0';
    int fd = (int)system_call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fd;
    fd = move_high(fd, is_attaching ? HIGHEST_AT_NO_COST : HIGHEST_DESCRIPTOR);
    system_call(SYS_fstat, fd, &status);
    *socket = (struct own_socket){fd, status.st_dev, status.st_ino};

    for (uint64_t waited = 0; is_ours(socket); waited += clock_wait(STEP)) {
        int result = (int)system_call(SYS_connect, fd, &address, sizeof address);
        if (result != -EAGAIN || waited >= timeout) // else the listener's backlog is full
            return result;
    }
    return -EBADF;
}

void socket_keep(struct own_socket *socket)
{
    if (is_ours(socket))
        socket->fd = move_high(socket->fd, HIGHEST_DESCRIPTOR);
}

int socket_send(const struct own_socket *socket, const void *bytes, size_t size)
{
    if (!is_ours(socket))
        return -EBADF;

    // The kernel never splits a message as small as a record.
    long sent = system_call(SYS_sendto, socket->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0)
        return (int)sent;
    return (size_t)sent == size ? 0 : -EIO;
}

int socket_wait(const struct own_socket *socket, uint64_t timeout)
{
    struct pollfd wanted = {.fd = socket->fd, .events = POLLIN};

    // Thousands of processes may wait at once, and their waking must not starve the daemon.
    for (uint64_t waited = 0; waited < timeout;) {
        uint64_t wanted_step = LONGEST_STEP + waited / 2 < timeout - waited
                                   ? LONGEST_STEP + waited / 2
                                   : timeout - waited;
        struct timespec step = clock_duration(wanted_step);
        uint64_t start = clock_now();
        long result = system_call(SYS_ppoll, &wanted, 1, &step);
        if (!is_ours(socket))
            return -EBADF;
        if (result != 0 && result != -EINTR)
            return result > 0 ? 0 : (int)result;
        waited += result == 0 ? wanted_step : clock_waited_since(start);
    }
    return -ETIMEDOUT;
}

int socket_receive(const struct own_socket *socket, void *bytes, size_t size, int files[2],
                   uint64_t timeout)
{
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(int[2]))] = {0};
    struct iovec part = {bytes, size};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };

    int result = socket_wait(socket, timeout);
    if (result < 0)
        return result;
    long received = system_call(SYS_recvmsg, socket->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received <= 0)
        return received == 0 || received == -ECONNRESET ? -EPIPE : (int)received;

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len < CMSG_LEN(sizeof *files))
        return message.msg_flags & MSG_CTRUNC ? -EMFILE : -EPROTO;
    memcpy(files, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
    return (size_t)received == size ? 0 : -EPROTO;
}

void socket_close(struct own_socket *socket)
{
    if (is_ours(socket))
        system_call(SYS_close, socket->fd);
    socket->fd = -1;
}
