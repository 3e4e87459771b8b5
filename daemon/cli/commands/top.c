// `heaptap top`.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "daemon/cli/commands/commands.h"
#include "daemon/cli/commands/top_source.h"
#include "daemon/cli/support/attaching.h"
#include "daemon/top/keys.h"
#include "daemon/top/layout.h"
#include "daemon/top/plain.h"
#include "daemon/top/screen.h"

// A large profile is read less often, so that reading takes at most 1/REST_FACTOR of the time.
enum { REST_FACTOR = 4 };

static const uint64_t REFRESH_PERIOD = SECOND;
static const uint64_t WAITING_PERIOD = 200 * MILLISECOND; // while there is nothing to show

struct top {
    struct top_source *source;
    struct view view;
    int keyboard; // -1 for plain lines
    uint64_t next_refresh;
};

static int parse_metric(void *field, const char *value, struct error *error)
{
    bool *shows_resident = field;

    *shows_resident = strcmp(value, derivation_name(DERIVED_RESIDENT)) == 0;
    if (*shows_resident || strcmp(value, metric_name(METRIC_LIVE)) == 0)
        return 0;
    return error_set(error, EINVAL, "'%s' is not live or resident", value);
}

static const struct option_spec TOP_OPTIONS[] = {
    {"metric", 0, "live|resident", parse_metric, offsetof(struct view, shows_resident),
     "start with the heaps (the default), or with the\n"
     "owners of all resident memory"},
    {"all-frames", 0, NULL, option_flag, offsetof(struct view, keeps_all_frames),
     "take the innermost frame for a site, even if it is\n"
     "a library's or an allocator wrapper's"},
    {0},
};

static void refresh_view(struct top *top)
{
    uint64_t shown_time = top->view.now.selection.time;
    uint64_t start = units_now();

    top->source->refresh(top->source, &top->view);
    if (top->keyboard < 0 && (top->view.ending || top->view.now.selection.time > shown_time))
        plain_write(stdout, &top->view);

    uint64_t period = top->view.heap ? REFRESH_PERIOD : WAITING_PERIOD;
    uint64_t rest = REST_FACTOR * (units_now() - start);
    top->next_refresh = start + (rest > period ? rest : period);
}

// Waits for a key, a signal, the next refresh or the target's end. False if the terminal is gone.
static bool wait_for_event(struct top *top)
{
    struct pollfd wanted[] = {
        {.fd = top->keyboard, .events = POLLIN},
        {.fd = top->view.ending ? -1 : top->source->end_watch, .events = POLLIN},
    };
    uint64_t now = units_now();
    uint64_t time = top->next_refresh > now ? top->next_refresh - now : 0;

    // A signal may have come just before this, so it never waits for good.
    poll(wanted, 2, (int)((top->view.ending ? REFRESH_PERIOD : time) / MILLISECOND) + 1);
    if (wanted[1].revents)
        top->next_refresh = 0;
    return !(wanted[0].revents & (POLLHUP | POLLERR));
}

static struct stop watch(struct top *top)
{
    bool is_plain = top->keyboard < 0;

    for (;;) {
        struct stop stop = stop_take();
        if (stop.signal)
            return stop;

        if (!top->view.ending && units_now() >= top->next_refresh)
            refresh_view(top);
        if (is_plain ? fflush(stdout) != 0 || top->view.ending : !keys_handle(&top->view))
            return stop;
        if (!is_plain)
            layout_draw(&top->view);
        if (!wait_for_event(top))
            return (struct stop){SIGHUP};
    }
}

static int show(struct top_source *source, const struct view *choices)
{
    struct top top = {source, *choices};

    stop_catch_signals();
    top.keyboard = screen_open();
    struct stop stop = watch(&top);
    screen_close();
    view_free(&top.view);
    return source->close(source, stop);
}

// How many words follow the first "--", or 0 if there is none.
static int count_command_words(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--") == 0)
            return argc - i - 1;
    return 0;
}

static void check_combination(const struct command *command, const struct settings *settings,
                              const struct remote *remote, char **operands, int command_words)
{
    int count = 0;

    while (operands[count])
        count++;
    int ids = count - command_words;

    if (operands[0] && ids > 0 && (ids > 1 || strchr(operands[0], '/')))
        options_refuse(command, "'%s' is not a session; put -- before a command", operands[0]);
    if (ids + (command_words > 0) + settings_have_targets(settings) != 1)
        options_refuse(command, "give one of a session's id, -p or -n, or -- and a command");
    if (ids == 1 &&
        (settings->ignores_children || settings_change_sampling(settings, FINE_DEFAULT_INTERVAL)))
        options_refuse(command, "session %s has its settings from 'heaptap start'", operands[0]);
    if (command_words > 0 && remote->socket)
        options_refuse(command, "--socket is for running processes, not a command");
}

static int run(const struct command *command, int argc, char **argv)
{
    struct settings settings = settings_defaults(FINE_DEFAULT_INTERVAL);
    struct preloads preloads = {0};
    struct remote remote = {0};
    struct view choices = {0};
    // -p, --force, --no-children and -n
    const struct option_spec targets[] = {
        TARGET_OPTIONS[0], TARGET_OPTIONS[1], TARGET_OPTIONS[2], TARGET_OPTIONS[3], {0}};
    const struct option_group groups[] = {
        {TOP_OPTIONS, &choices},      {targets, &settings},      {SAMPLING_OPTIONS, &settings},
        {PRELOAD_OPTIONS, &preloads}, {REMOTE_OPTIONS, &remote}, {0},
    };
    struct top_source *source;
    struct error error;

    int command_words = count_command_words(argc, argv);
    char **operands = options_parse(command, groups, argc, argv);
    check_combination(command, &settings, &remote, operands, command_words);
    if (command_words == 0)
        attaching_check_options(command, &settings, &preloads);
    settings_add_allocators(&settings, &preloads.allocators);
    if (settings_finish(&settings, &error) < 0)
        options_refuse(command, "%s", error.text);

    int status = command_words > 0 ? top_command_open(&source, operands, &settings, &preloads,
                                                      isatty(STDOUT_FILENO), &error)
                                   : top_session_open(&source, &remote, operands[0], &settings,
                                                      &preloads, &error);
    if (status == 0)
        status = show(source, &choices);
    else
        error_print("%s", error.text);
    custom_allocators_free(&preloads.allocators);
    settings_free(&settings);
    return status;
}

const struct command TOP_COMMAND = {
    .name = "top",
    .usage = "ID\n[OPTIONS] -p PID | -n NAME\n[OPTIONS] -- COMMAND...",
    .summary = "Watch heaps and their top allocation sites, live",
    .details = "The interval is 4096 bytes unless -i gives another. Only an ID needs a daemon,\n"
               "and no file is left. Press ? for the keys. Quitting ends a COMMAND with SIGTERM,\n"
               "and then prints its output. If standard output is not a terminal, top prints\n"
               "plain lines until the target ends or you press Ctrl-C.\n"
               "\n"
               "Examples:\n"
               "  heaptap top -- ./server --port 8080\n"
               "  heaptap top -p 4211\n"
               "  heaptap top s1 --metric resident\n",
    .failure_status = EXIT_OWN_FAILURE,
    .run = run,
};
