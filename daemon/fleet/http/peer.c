#include "daemon/fleet/http/peer.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

enum { LOOPBACK_INTERFACE = 1 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct query {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

// The kernel cuts off the attributes that follow.
struct answer {
    struct nlmsghdr header;
    union {
        struct inet_diag_msg socket;
        struct nlmsgerr failure;
    };
};

static void copy_address(const union address *address, uint32_t host[static 4], uint16_t *port)
{
    if (address->any.sa_family == AF_INET6) {
        memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
        *port = address->v6.sin6_port;
    } else {
        host[0] = address->v4.sin_addr.s_addr;
        *port = address->v4.sin_port;
    }
}

// The peer's socket has our two addresses the other way round.
static int describe_peer(int connection, struct inet_diag_req_v2 *wanted)
{
    union address ours = {0};
    union address theirs = {0};

    if (getsockname(connection, &ours.any, &(socklen_t){sizeof ours}) < 0 ||
        getpeername(connection, &theirs.any, &(socklen_t){sizeof theirs}) < 0)
        return -errno;

    *wanted = (struct inet_diag_req_v2){
        .sdiag_family = (uint8_t)ours.any.sa_family,
        .sdiag_protocol = IPPROTO_TCP,
        .id.idiag_if = LOOPBACK_INTERFACE,
        .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE},
    };
    copy_address(&theirs, wanted->id.idiag_src, &wanted->id.idiag_sport);
    copy_address(&ours, wanted->id.idiag_dst, &wanted->id.idiag_dport);
    return 0;
}

// The kernel has answered by the time that send() returns.
static int ask_kernel(const struct query *query, struct answer *answer)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    int result = 0;

    if (fd < 0)
        return -errno;
    if (send(fd, query, sizeof *query, 0) < 0 || recv(fd, answer, sizeof *answer, 0) < 0)
        result = -errno;
    else if (answer->header.nlmsg_type == NLMSG_ERROR)
        result = answer->failure.error;
    close(fd);
    return result;
}

int peer_find_user(int connection, uid_t *user)
{
    struct query query = {{sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST}};
    struct answer answer = {0};

    int result = describe_peer(connection, &query.body);
    if (result == 0)
        result = ask_kernel(&query, &answer);
    if (result < 0)
        return result;

    // A socket that has been closed has no inode, and may read as root's. Once it is gone, the
    // kernel would answer with any listener on its port.
    if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || answer.socket.idiag_inode == 0 ||
        answer.socket.id.idiag_dport != query.body.id.idiag_dport)
        return -ENOENT;
    *user = answer.socket.idiag_uid;
    return 0;
}
