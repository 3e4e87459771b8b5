// `heaptap inspect`: the account of any process's resident memory, at once.
#include <errno.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/outputs.h"
#include "daemon/inspect/account.h"
#include "daemon/process/process.h"

static const struct option_spec INSPECT_OPTIONS[] = {
    {"top", 0, "N", option_count, offsetof(struct query, top),
     "the owners to list for each part (default: 5)"},
    {0},
};

static struct profile *profile_of(const struct process *process, const struct account *account)
{
    struct profile *profile = profile_create();
    char host[HOST_NAME_MAX + 1] = "";
    struct timespec now;

    gethostname(host, sizeof host - 1);
    clock_gettime(CLOCK_REALTIME, &now);
    profile->host = profile_string(profile, host);
    profile->start_time = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
    profile->is_finished = true;

    struct profile_process *entry = array_push(&profile->processes);
    *entry = (struct profile_process){(uint32_t)process->pid, (uint32_t)process->parent};
    entry->name = profile_string(profile, process->name);
    entry->command = profile_string(profile, process->program);
    account_store(account, (struct profile_account){0}, profile, NULL, NULL);
    return profile;
}

static int inspect(pid_t pid, const struct outputs *outputs, struct error *error)
{
    struct account_request request = {pid};
    struct account account = {0};
    struct process process;

    if (!process_read(pid, &process))
        return error_set(error, ESRCH, "cannot inspect %d: there is no such process", pid);

    int result = account_take(&request, &account, error);
    if (result == 0) {
        struct profile *profile = profile_of(&process, &account);
        result = outputs_write(outputs, profile, error);
        profile_destroy(profile);
    }
    account_free(&account);
    account_request_free(&request);
    return result;
}

static int run_inspect(const struct command *command, int argc, char **argv)
{
    struct outputs outputs = {.query.derivation = DERIVED_RESIDENT};
    const struct option_spec files[] = {OUTPUT_OPTIONS[0], OUTPUT_OPTIONS[1], {0}}; // -o, --format
    const struct option_group groups[] = {
        {files, &outputs}, {INSPECT_OPTIONS, &outputs.query}, {0}};
    struct error error;
    uint64_t pid;

    char **operands = options_parse(command, groups, argc, argv);
    if (!operands[0] || operands[1])
        options_refuse(command, "name one process, by its pid");
    if (option_count(&pid, operands[0], &error) < 0 || pid > INT32_MAX)
        options_refuse(command, "'%s' is not a process id", operands[0]);
    if (outputs.paths.count == 0)
        *array_push(&outputs.paths) = "-";

    int result = outputs_check(&outputs, &error);
    if (result == 0)
        result = inspect((pid_t)pid, &outputs, &error);
    outputs_free(&outputs);
    return result < 0 ? command_fail(command, &error) : 0;
}

const struct command INSPECT_COMMAND = {
    .name = "inspect",
    .usage = "[OPTIONS] PID",
    .summary = "Show where a process's resident memory is, at once",
    .details = "It reads the process from outside: it loads nothing into it, writes nothing to\n"
               "it, and does not stop it. So it has no call stacks; 'heaptap record' gives the\n"
               "same account with them.\n"
               "\n"
               "Examples:\n"
               "  heaptap inspect 4211\n"
               "  heaptap inspect 4211 -o before.heaptap    keep it, for 'heaptap diff'\n",
    .run = run_inspect,
};
