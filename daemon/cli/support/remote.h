// The command line's side of the control protocol.
#pragma once

#include "common/record.h"
#include "daemon/cli/support/settings.h"
#include "daemon/profile/profile.h"

// A zeroed one uses HEAPTAP_SOCKET, or else the user's own daemon, or else the system's.
struct remote {
    const char *socket;
};

extern const struct option_spec REMOTE_OPTIONS[]; // --socket; its target is a `struct remote`

// What the daemon answered. `reply->error` may tell of a failure that still left a profile.
struct answer {
    Control__Reply *reply;
    struct profile *profile; // if the reply came with a recording
};

void answer_free(struct answer *answer);

// Sends a request, with `folder` unless that is -1, and waits for the answer.
int remote_call(const struct remote *remote, Control__Request *request, int folder,
                struct answer *answer, struct error *error);

// For a reply whose file is no recording. `file` must start as -1, and stays so if none comes. A
// `timeout` of 0 is none.
int remote_fetch(const struct remote *remote, Control__Request *request, uint64_t timeout,
                 int *file, struct error *error);

// DUMP, PEEK or STOP. On success the answer has a profile and one session.
int remote_ask(const struct remote *remote, Control__Request__Action action, const char *session,
               const char *snapshot_name, struct answer *answer, struct error *error);

// START. With no daemon and only pids for targets, it starts one that lasts as long as it has
// sessions.
int remote_start(const struct remote *remote, struct settings *settings, struct answer *answer,
                 struct error *error);

// FORWARD. Returns the connection, which becomes readable when the session has ended; or -ESRCH if
// it has ended already.
int remote_forward(const struct remote *remote, const char *session, struct session_id *id,
                   struct error *error);

// A session that ends when this process does.
struct tied_session {
    char id[16];
    uint32_t descendants; // of its pids, as it started
    int socket;           // becomes readable when the session has ended
};

// With no daemon, it starts one that lasts as long as it has sessions. `settings` must be finished.
int remote_start_tied(const struct remote *remote, struct settings *settings,
                      struct tied_session *session, struct error *error);

// Ends the session if it still runs, and waits for its profile.
int remote_finish_tied(struct tied_session *session, struct answer *answer, struct error *error);
