#include "daemon/attach/steps/handover.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static const struct bundle *bundle_for(struct handover *handover, const struct attach_plan *plan)
{
    const char *python = plan->python ? plan->python : "";

    array_for_each (bundle, &handover->bundles)
        if (bundle->has_shim == plan->has_shim && strcmp(bundle->python, python) == 0)
            return bundle;

    struct bundle *bundle = array_push(&handover->bundles);
    *bundle = (struct bundle){plan->has_shim, python};
    if (!plan->has_shim)
        bundle->status =
            payload_add(&bundle->payload, ATTACH_FILE_SHIM, handover->shim, &bundle->error);
    if (plan->python && bundle->status == 0)
        bundle->status = payload_add(&bundle->payload, ATTACH_FILE_PYTHON, python, &bundle->error);
    return bundle;
}

void handover_prepare(struct handover *handover, const struct attach_plan *plan)
{
    bundle_for(handover, plan);
}

static int send_with_files(int socket, struct iovec part, const int *fds, size_t count, int flags)
{
    size_t length = count * sizeof *fds;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int[MOST_ATTACH_FILES]))] = {0};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};

    if (length) {
        message.msg_control = control;
        message.msg_controllen = CMSG_SPACE(length);
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){CMSG_LEN(length), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fds, length);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL | flags) < 0 ? -errno : 0;
}

int handover_send(struct handover *handover, int socket, const struct attach_plan *plan,
                  struct error *error)
{
    const struct bundle *bundle = bundle_for(handover, plan);
    struct attach_request request = plan->request;

    if (bundle->status < 0) {
        *error = bundle->error;
        return bundle->status;
    }

    memset(request.shim_path, '/', sizeof request.shim_path - 1);
    memcpy(request.shim_path, ATTACH_PATH_PREFIX, sizeof ATTACH_PATH_PREFIX - 1);
    snprintf(request.socket, sizeof request.socket, "%s", handover->session_socket);
    request.session = handover->session;
    request.file_count = bundle->payload.count;
    memcpy(request.files, bundle->payload.files, sizeof request.files);

    int result = send_with_files(socket, (struct iovec){&request, sizeof request},
                                 bundle->payload.fds, bundle->payload.count, MSG_DONTWAIT);
    return result < 0 ? error_set(error, -result, "the shim could not be sent to it: %m") : 0;
}

void handover_forward(int daemon, int connection)
{
    send_with_files(daemon, (struct iovec){&(char){0}, 1}, &connection, 1, 0);
}
