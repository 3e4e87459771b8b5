// The source of `heaptap top ID`, and of `heaptap top -p`, whose session is tied to it.
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "daemon/base/memory.h"
#include "daemon/cli/commands/top_source.h"
#include "daemon/cli/support/attaching.h"

struct session_source {
    struct top_source source;
    const struct remote *remote;
    const char *id;
    struct tied_session tied; // while `source.end_watch` is its socket
    struct attaching attaching;
    struct answer first; // until it is shown
};

static int peek(const struct session_source *session, struct answer *answer, struct error *error)
{
    return remote_ask(session->remote, CONTROL__REQUEST__ACTION__PEEK, session->id, NULL, answer,
                      error);
}

// The daemon forgets a tied session as it ends, so its last profile comes over the tied socket.
static int fetch(struct session_source *session, struct answer *answer, struct error *error)
{
    struct pollfd tie = {.fd = session->source.end_watch, .events = POLLIN};

    if (session->first.profile) {
        *answer = session->first;
        session->first = (struct answer){0};
        return 0;
    }
    if (tie.fd < 0)
        return peek(session, answer, error);
    if (poll(&tie, 1, 0) <= 0 && peek(session, answer, error) == 0)
        return 0;
    session->source.end_watch = -1;
    return remote_finish_tied(&session->tied, answer, error);
}

static void refresh(struct top_source *source, struct view *view)
{
    struct session_source *session = (struct session_source *)source;
    struct answer answer;
    struct error error;

    int result = fetch(session, &answer, &error);
    if (result < 0) {
        if (result == -ECONNREFUSED || result == -ECONNRESET)
            error_set(&error, 0, "the daemon has gone");
        error_set(&error, 0, "session %s can no longer be read: %s", session->id, error.text);
        view_end(view, error.text);
        return;
    }

    bool is_last = answer.profile->is_finished;
    view_show(view, answer.profile);
    answer.profile = NULL;
    if (is_last) {
        error_set(&error, 0, "session %s is over because %s", session->id,
                  answer.reply->sessions[0]->ended_because);
        view_end(view, error.text);
    }
    answer_free(&answer);
}

// Waiting for a tied session to end leaves its processes free for the user's next command.
static int close_source(struct top_source *source, struct stop stop)
{
    struct session_source *session = (struct session_source *)source;
    struct answer answer;
    struct error error;

    (void)stop;
    if (source->end_watch >= 0) {
        stop_set_deadline();
        if (remote_finish_tied(&session->tied, &answer, &error) == 0)
            answer_free(&answer);
    }
    if (session->first.profile)
        answer_free(&session->first);
    attaching_end(&session->attaching, true);
    free(session);
    return 0;
}

int top_session_open(struct top_source **source, const struct remote *remote, const char *id,
                     struct settings *settings, const struct preloads *preloads,
                     struct error *error)
{
    struct session_source *session = memory_zeroed(1, sizeof *session);

    *session = (struct session_source){
        {refresh, close_source, -1}, remote, id, .attaching = NOT_ATTACHING};
    int result = id ? peek(session, &session->first, error)
                    : attaching_start_tied(&session->attaching, remote, settings, preloads,
                                           &session->tied, error);
    if (result < 0) {
        attaching_end(&session->attaching, true);
        free(session);
        return EXIT_OWN_FAILURE;
    }

    if (!id) {
        session->id = session->tied.id;
        session->source.end_watch = session->tied.socket;
    }
    *source = &session->source;
    return 0;
}
