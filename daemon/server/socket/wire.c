#include "daemon/server/socket/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/memory.h"

static int open_socket(const char *path, int flags, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path)
        return -ENAMETOOLONG;
    memcpy(address->sun_path, path, strlen(path));

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    return fd < 0 ? -errno : fd;
}

static int give_up(int fd)
{
    int result = -errno;

    close(fd);
    return result;
}

int wire_connect(const char *path)
{
    struct sockaddr_un address;
    int fd = open_socket(path, 0, &address);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return give_up(fd);
    return fd;
}

int wire_listen(const char *path, mode_t mode)
{
    struct sockaddr_un address;
    int fd = open_socket(path, SOCK_NONBLOCK, &address);

    if (fd < 0)
        return fd;

    // chmod() afterwards would follow a link that someone had put in the socket's place.
    mode_t old_mask = umask(~mode & ACCESSPERMS);
    int result = bind(fd, (struct sockaddr *)&address, sizeof address);
    umask(old_mask);
    return result < 0 || listen(fd, SOMAXCONN) < 0 ? give_up(fd) : fd;
}

int wire_send(int socket, const void *bytes, size_t size, int file, int second)
{
    int files[] = {file, second};
    size_t length = second < 0 ? sizeof file : sizeof files;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)] = {0};
    struct iovec part = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};

    if (file >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){CMSG_LEN(length), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), files, length);
    }

    ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0)
        return -errno;
    return (size_t)sent == size ? 0 : -EAGAIN;
}

int wire_send_message(int socket, const ProtobufCMessage *message, int file)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    struct control_header header = {CONTROL_MAGIC, (uint32_t)size};

    if (size > MAX_CONTROL_MESSAGE)
        return -EMSGSIZE;
    uint8_t *bytes = memory_zeroed(sizeof header + size, 1);
    memcpy(bytes, &header, sizeof header);
    protobuf_c_message_pack(message, bytes + sizeof header);

    int result = wire_send(socket, bytes, sizeof header + size, file, -1);
    free(bytes);
    return result;
}

ssize_t wire_receive(int socket, void *bytes, size_t size, int flags, int *file)
{
    // With room for one descriptor, the kernel closes any others.
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof *file)];
    struct iovec part = {bytes, size};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = *file < 0 ? sizeof control : 0,
    };

    ssize_t received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    if (received < 0)
        return -errno;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == sizeof control)
        memcpy(file, CMSG_DATA(header), sizeof *file);
    return received;
}
