// `heaptapd`.
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/cli/support/config.h"
#include "daemon/cli/support/remote.h"
#include "daemon/cli/support/settings.h"
#include "daemon/fleet/fleet.h"
#include "daemon/fleet/push/batches.h"

struct daemon_options {
    struct remote remote;
    struct settings settings;
    struct fleet_options fleet;
    const char *config_path;
    bool wants_version;
};

static int parse_period(void *field, const char *value, struct error *error)
{
    int result = option_time(field, value, error);

    if (result == 0 && *(uint64_t *)field < SECOND)
        return error_set(error, EINVAL, "the time must be at least 1s");
    return result;
}

static int parse_tenant(void *field, const char *value, struct error *error)
{
    bool is_word = value[0];

    for (const char *next = value; *next; next++)
        is_word &= isgraph((unsigned char)*next) != 0;
    if (!is_word)
        return error_set(error, EINVAL, "'%s' is not one word of ASCII", value);
    return option_text(field, value, error);
}

static int parse_readable(void *field, const char *value, struct error *error)
{
    if (access(value, R_OK) < 0)
        return error_set(error, errno, "cannot read %s: %m", value);
    return option_text(field, value, error);
}

#define FIELD(name) offsetof(struct daemon_options, name)
#define HTTP_FIELD(name) FIELD(fleet.http.name)
#define PUSH_FIELD(name) FIELD(fleet.push.name)

static const struct option_spec DAEMON_OPTIONS[] = {
    {"max-memory", 0, "BYTES", option_bytes, FIELD(fleet.max_memory),
     "near this, the largest session is sampled more\ncoarsely; at it, that session ends (2G)"},
    {"http", 0, "[ADDR:]PORT", option_address, HTTP_FIELD(address),
     "serve profiles and metrics; a bare port is on\nloopback"},
    {"http-token-file", 0, "FILE", option_secret, HTTP_FIELD(token),
     "the token that requests must have; needed beyond\nloopback, by root, and to answer other "
     "users"},
    {"http-host", 0, "NAME", option_texts, HTTP_FIELD(hosts),
     "another name that requests may know this machine by"},
    {"push", 0, "URL", option_url, PUSH_FIELD(destination.url),
     "send profiles to this Pyroscope server"},
    {"push-every", 0, "TIME", parse_period, PUSH_FIELD(period), "how often to send them (15s)"},
    {"push-credentials-file", 0, "FILE", option_secret, PUSH_FIELD(destination.credentials),
     "holds USER:PASSWORD, or a bearer token"},
    {"push-ca-file", 0, "FILE", parse_readable, PUSH_FIELD(destination.ca_file),
     "trust these certificates for HTTPS"},
    {"push-tenant", 0, "ID", parse_tenant, PUSH_FIELD(destination.tenant),
     "the tenant, sent as X-Scope-OrgID"},
    {"push-label", 0, "KEY=VALUE", option_label, PUSH_FIELD(labels), "a label for every profile"},
    {"all", 0, NULL, option_flag, FIELD(settings.all),
     "keep a standing session on every process that has\nloaded libheaptap, with the options "
     "below"},
    {"name", 'n', "GLOB", option_texts, FIELD(settings.names),
     "the same, on processes of this name"},
    {0},
};

static const struct option_spec COMMAND_LINE_OPTIONS[] = {
    {"config", 0, "FILE", option_text, FIELD(config_path),
     "first read options from these NAME = VALUE lines"},
    {"version", 0, NULL, option_flag, FIELD(wants_version), "show the version"},
    {0},
};

static const struct command DAEMON_COMMAND = {
    .usage = "[OPTIONS]",
    .summary = "Hold profiling sessions on running processes",
    .details = "It runs in the foreground and logs to standard error. SIGTERM writes every\n"
               "session out and ends it. Run by root it serves every user, each for their own\n"
               "processes.\n"
               "\n"
               "Examples:\n"
               "  heaptapd &\n"
               "  heaptap start -n my-service\n"
               "\n"
               "  heaptapd --all --http 6060 &\n"
               "  pprof -top http://localhost:6060/name/my-service/debug/pprof/heap\n",
    .failure_status = 1,
};

// Tries the sampling options on a copy, so that a bad one is reported with its line of the file.
static int check_settings(void *context, struct error *error)
{
    struct settings trial = *(const struct settings *)context;
    int result = settings_finish(&trial, error);

    settings_free(&(struct settings){.message = trial.message});
    return result;
}

// The files come first, so that the command line overrides them.
static int read_configs(struct config *config, char **argv, struct error *error)
{
    static const char joined[] = "--config=";
    int result = 0;

    for (char **word = argv + 1; *word && result == 0; word++) {
        if (strncmp(*word, joined, strlen(joined)) == 0)
            result = config_read(config, *word + strlen(joined), error);
        else if (strcmp(*word, "--config") == 0 && word[1])
            result = config_read(config, *++word, error);
    }
    return result;
}

static int finish_options(struct daemon_options *options, struct error *error)
{
    const struct push_options *push = &options->fleet.push;
    const struct destination *to = &push->destination;

    if (!to->url && (push->period || push->labels.count || to->credentials.text[0] || to->tenant ||
                     to->ca_file))
        return error_set(error, EINVAL, "the --push-... options need --push");
    if (settings_have_targets(&options->settings))
        options->fleet.standing = &options->settings.message;
    else if (options->settings.has_mappings ||
             settings_change_sampling(&options->settings, DAEMON_DEFAULT_INTERVAL))
        return error_set(error, EINVAL,
                         "the sampling options are for a standing session; add --all or -n");

    int result = access_check_options(&options->fleet.http, error);
    return result < 0 ? result : settings_finish(&options->settings, error);
}

static int run(struct daemon_options *options)
{
    struct runtime_paths paths;
    struct endpoint endpoint;
    struct error error;

    if (options->wants_version) {
        puts("heaptapd " HEAPTAP_VERSION);
        return 0;
    }
    if (finish_options(options, &error) < 0)
        options_refuse(&DAEMON_COMMAND, "%s%s%s", options->config_path ? options->config_path : "",
                       options->config_path ? ": " : "", error.text);

    if (endpoint_find_paths(&paths, options->remote.socket, &error) < 0 ||
        endpoint_open(&endpoint, &paths, &error) < 0)
        return command_fail(&DAEMON_COMMAND, &error);
    return fleet_run(&endpoint, &options->fleet) < 0;
}

int main(int argc, char **argv)
{
    // Static, so that what the options hold needs no freeing at exit.
    static struct daemon_options options;
    static struct config config;
    static const struct option_group groups[] = {
        {COMMAND_LINE_OPTIONS, &options},
        {REMOTE_OPTIONS, &options.remote},
        {DAEMON_OPTIONS, &options},
        {SAMPLING_OPTIONS, &options.settings},
        {0},
    };
    struct error error;

    options.fleet.max_memory = DEFAULT_MAX_MEMORY;
    options.settings = settings_defaults(DAEMON_DEFAULT_INTERVAL);
    config = (struct config){groups + 1, check_settings, &options.settings};
    if (read_configs(&config, argv, &error) < 0)
        return command_fail(&DAEMON_COMMAND, &error);

    char **operands = options_parse(&DAEMON_COMMAND, groups, argc, argv);
    if (operands[0])
        options_refuse(&DAEMON_COMMAND, "unexpected '%s'", operands[0]);
    return run(&options);
}
