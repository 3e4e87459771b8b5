// `heaptap merge`: joins the profiles of many processes or hosts.
#include "daemon/profile/merge.h"

#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/input.h"

typedef ARRAY(struct merge_input) input_list;

static int add_input(input_list *inputs, const char *path, const struct outputs *outputs,
                     struct error *error)
{
    struct merge_input input = {path};

    int result = input_spare(&(struct input_profile){(char *)path}, outputs, error);
    if (result == 0)
        result = input_read_file(path, &outputs->query, &input.profile, error);
    if (result == 0)
        *array_push(inputs) = input;
    return result;
}

static int merge_files(char **paths, const struct outputs *outputs, struct error *error)
{
    struct profile *merged = NULL;
    input_list inputs = {0};

    int result = outputs_check(outputs, error);
    for (; *paths && result == 0; paths++)
        result = add_input(&inputs, *paths, outputs, error);
    if (result == 0)
        result = profile_merge(inputs.items, inputs.count, &merged, error);
    array_for_each (input, &inputs)
        profile_destroy(input->profile);
    array_free(&inputs);

    if (result == 0)
        result = outputs_write(outputs, merged, error);
    profile_destroy(merged);
    return result;
}

static int run_merge(const struct command *command, int argc, char **argv)
{
    struct outputs outputs = {0};
    const struct option_group groups[] = {{OUTPUT_OPTIONS, &outputs}, {0}};
    struct error error;

    char **operands = options_parse(command, groups, argc, argv);
    if (!operands[0])
        options_refuse(command, "name the files to merge");
    if (outputs.paths.count == 0)
        options_refuse(command, "name the output, as in -o all.heaptap");

    int result = merge_files(operands, &outputs, &error);
    outputs_free(&outputs);
    return result < 0 ? command_fail(command, &error) : 0;
}

const struct command MERGE_COMMAND = {
    .name = "merge",
    .usage = "[OPTIONS] FILE... -o OUT",
    .summary = "Join the profiles of many processes or hosts",
    .details = "Each FILE is a recording, or any other profile that 'heaptap report' reads.\n"
               "Every process stays apart, even from one with the same pid, and peaks are never\n"
               "added. Recordings that overlap in time keep their snapshots, lined up by the\n"
               "wall clock.\n"
               "\n"
               "Examples:\n"
               "  heaptap merge web1.heaptap web2.heaptap -o fleet.heaptap\n"
               "  heaptap merge scrapes/*.pb.gz -o fleet.html\n",
    .run = run_merge,
};
