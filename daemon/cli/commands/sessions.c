// `heaptap sessions`.
#include <inttypes.h>
#include <stdio.h>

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
    for (size_t i = 0; i < reply->n_sessions; i++) {
        const Control__Session *session = reply->sessions[i];
        listing_json_open_object(i);
        listing_json_text("\"id\": ", session->id);
        listing_json_text(", \"user\": ", listing_user(session->user));
        listing_json_text(", \"state\": ", state_of(session));
        listing_json_text(", \"targets\": ", session->targets);
        listing_json_text(", \"file\": ", unless_empty(session->file));
        printf(", \"seconds\": %.3f, \"processes\": %" PRIu32 ", \"samples\": %" PRIu64,
               (double)session->age / SECOND, session->processes, session->samples);
        listing_json_text(", \"ended_because\": ", unless_empty(session->ended_because));
    }
    listing_json_close_array(reply->n_sessions);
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
