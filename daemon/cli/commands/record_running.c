#include "daemon/cli/commands/record_running.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/cli/support/final_report.h"

// After the first signal, a second has its usual effect.
static void wait_for_end(const struct tied_session *session, const sigset_t *signals)
{
    struct signalfd_siginfo info;
    struct pollfd wanted[] = {
        {.fd = session->socket, .events = POLLIN},
        {.fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK), .events = POLLIN},
    };

    while (poll(wanted, 2, -1) < 0 && errno == EINTR)
        continue;
    while (read(wanted[1].fd, &info, sizeof info) > 0)
        continue;
    close(wanted[1].fd);
    sigprocmask(SIG_UNBLOCK, signals, NULL);
}

static int run_session(const struct remote *remote, struct settings *settings,
                       const struct preloads *preloads, struct answer *answer, struct error *error)
{
    struct attaching attaching;
    struct tied_session session;
    sigset_t signals;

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
                settings->message.duration ? " for " : "",
                settings->message.duration ? units_time(settings->message.duration).text : "",
                descendants);
    free(descendants);
    wait_for_end(&session, &signals);
    result = remote_finish_tied(&session, answer, error);
    attaching_end(&attaching, true);
    return result;
}

int record_running(const struct command *command, const struct remote *remote,
                   struct settings *settings, const struct preloads *preloads,
                   struct outputs *outputs)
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
        result = run_session(remote, settings, preloads, &answer, &error);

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
