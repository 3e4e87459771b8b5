#include "daemon/cli/commands/record_running.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/cli/support/final_report.h"
#include "daemon/cli/support/scanning.h"

// After the first signal, a second has its usual effect. A `duration` of 0 is none.
static void wait_for_end(const struct tied_session *session, const sigset_t *signals,
                         uint64_t duration)
{
    struct signalfd_siginfo info;
    struct pollfd wanted[] = {
        {.fd = session->socket, .events = POLLIN},
        {.fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK), .events = POLLIN},
    };

    struct timespec timeout = {(time_t)(duration / SECOND), (long)(duration % SECOND)};
    while (ppoll(wanted, 2, duration ? &timeout : NULL, NULL) < 0 && errno == EINTR)
        continue;
    while (read(wanted[1].fd, &info, sizeof info) > 0)
        continue;
    close(wanted[1].fd);
    sigprocmask(SIG_UNBLOCK, signals, NULL);
}

static bool has_ended(const struct tied_session *session)
{
    return poll(&(struct pollfd){session->socket, POLLIN}, 1, 0) > 0;
}

static int run_session(const struct remote *remote, struct settings *settings,
                       const struct preloads *preloads, bool finds_leaks, struct answer *answer,
                       struct error *error)
{
    struct attaching attaching;
    struct tied_session session;
    sigset_t signals;
    uint64_t duration = settings->message.duration;

    // The search must come before the daemon ends the session.
    if (finds_leaks)
        settings->message.duration = 0;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    int result = attaching_start_tied(&attaching, remote, settings, preloads, &session, error);
    if (result < 0) {
        attaching_end(&attaching, true);
        return result;
    }

    sigprocmask(SIG_BLOCK, &signals, NULL);
    char *descendants = settings_describe_descendants(settings, session.descendants);
    error_print("profiling in session %s%s%s%s; Ctrl-C ends it", session.id,
                duration ? " for " : "", duration ? units_time(duration).text : "", descendants);
    free(descendants);
    wait_for_end(&session, &signals, finds_leaks ? duration : 0);
    if (finds_leaks && has_ended(&session))
        error_print("the session ended before leaks could be looked for; for those at a program's "
                    "exit, use 'heaptap record --leaks -- COMMAND'");
    else if (finds_leaks && scanning_search_session(remote, session.id, error) < 0)
        error_print("%s", error->text);
    result = remote_finish_tied(&session, answer, error);
    attaching_end(&attaching, true);
    return result;
}

int record_running(const struct command *command, const struct remote *remote,
                   struct settings *settings, const struct preloads *preloads,
                   struct outputs *outputs, bool finds_leaks)
{
    char *default_output = NULL;
    struct answer answer;
    struct error error;

    if (outputs->paths.count == 0)
        *array_push(&outputs->paths) = default_output = settings_default_file(settings);
    const char *live_output = final_report_live_output(outputs);

    int result = outputs_check(outputs, &error);
    if (result == 0 && live_output)
        result = settings_set_file(settings, live_output, &error);
    if (result == 0)
        result = run_session(remote, settings, preloads, finds_leaks, &answer, &error);

    if (result == 0) {
        // If the daemon could not write the recording, we may be able to.
        result = final_report_write(outputs, answer.reply->error[0] ? NULL : live_output,
                                    answer.profile);
        answer_free(&answer);
    } else {
        error_print("%s", error.text);
    }
    free(default_output);
    return result < 0 ? command->failure_status : 0;
}
