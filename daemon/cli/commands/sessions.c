// `heaptap sessions`.
#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/json.h"
#include "daemon/base/memory.h"
#include "daemon/base/units.h"
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/listing.h"

static const char *state_of(const Control__Session *session)
{
    return session->ended_because[0] ? "ended" : "running";
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

static void print_json(const Control__Reply *reply)
{
    struct json_writer json = {stdout};

    json_open(&json, NULL, '[');
    for (size_t i = 0; i < reply->n_sessions; i++) {
        const Control__Session *session = reply->sessions[i];
        json_open(&json, NULL, '{');
        json_put_text(&json, "id", session->id);
        json_put_text(&json, "user", listing_user(session->user));
        json_put_text(&json, "state", state_of(session));
        json_put_text(&json, "targets", session->targets);
        json_put_text(&json, "file", unless_empty(session->file));
        json_put_fixed(&json, "seconds", (double)session->age / SECOND, 3);
        json_put_whole(&json, "processes", session->processes);
        json_put_whole(&json, "samples", session->samples);
        json_put_text(&json, "ended_because", unless_empty(session->ended_because));
        json_close(&json, '}');
    }
    json_close(&json, ']');
}

static void print_table(const Control__Reply *reply)
{
    static const struct listing_column columns[] = {
        {"ID"},      {"USER"},  {"TIME", true}, {"PROCESSES", true}, {"SAMPLES", true},
        {"TARGETS"}, {"STATE"}, {"FILE"},
    };
    struct listing listing = {columns, COUNT_OF(columns)};

    for (size_t i = 0; i < reply->n_sessions; i++) {
        const Control__Session *session = reply->sessions[i];
        const char *reason = session->ended_because;
        listing_add(&listing, memory_copy_text(session->id));
        listing_add(&listing, memory_copy_text(listing_user(session->user)));
        listing_add(&listing, memory_copy_text(units_time(session->age).text));
        listing_add(&listing, memory_format("%" PRIu32, session->processes));
        listing_add(&listing, memory_copy_text(units_count((double)session->samples).text));
        listing_add(&listing, memory_copy_text(session->targets));
        listing_add(&listing,
                    memory_format("%s%s%s", state_of(session), *reason ? ": " : "", reason));
        listing_add(&listing, memory_copy_text(session->file[0] ? session->file : "-"));
    }
    listing_print(&listing);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct listing_options options = listing_parse(command, argc, argv);
    Control__Request request = CONTROL__REQUEST__INIT;
    struct answer answer;
    struct error error;

    request.action = CONTROL__REQUEST__ACTION__LIST;
    if (remote_call(&options.remote, &request, -1, &answer, &error) < 0)
        return command_fail(command, &error);

    if (options.as_json)
        print_json(answer.reply);
    else if (answer.reply->n_sessions > 0)
        print_table(answer.reply);
    else
        error_print("there are no sessions; 'heaptap start' begins one");
    answer_free(&answer);
    return listing_finish(command);
}

const struct command SESSIONS_COMMAND = {
    .name = "sessions",
    .usage = "[OPTIONS]",
    .summary = "List the daemon's sessions",
    .details = "These are your sessions, or for root everyone's. One that has ended by itself is\n"
               "listed, with the reason, until 'heaptap stop' collects it.\n"
               "\n"
               "Example:\n"
               "  heaptap sessions --json\n",
    .run = run,
};
