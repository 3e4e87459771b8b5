// `heaptap report`: shows a profile as text, or converts it.
#include "daemon/cli/commands/commands.h"
#include "daemon/cli/support/input.h"

static const struct option_spec TABLE_OPTIONS[] = {
    {"top", 0, "N", option_count, offsetof(struct query, top),
     "the rows in each table of the text (default: 10\n"
     "sites, and 5 stacks or suspects)"},
    {"tree", 0, NULL, option_flag, offsetof(struct query, as_tree),
     "show the text as a call tree, in place of tables"},
    {0},
};

static int run_report(const struct command *command, int argc, char **argv)
{
    struct outputs outputs = {0};
    const struct option_group groups[] = {
        {OUTPUT_OPTIONS, &outputs},
        {INPUT_OPTIONS, &outputs.query},
        {TABLE_OPTIONS, &outputs.query},
        {0},
    };

    char **operands = options_parse(command, groups, argc, argv);
    if (outputs.paths.count == 0)
        *array_push(&outputs.paths) = "-";
    return input_run(command, operands, &outputs, input_convert);
}

const struct command REPORT_COMMAND = {
    .name = "report",
    .usage = "[OPTIONS] [FILE[@MOMENT]]",
    .summary = "Show a profile as text, or convert it",
    .details = INPUT_HELP
    "\n"
    "Examples:\n"
    "  heaptap report                            the last run's peak, leaks and churn\n"
    "  heaptap report --metric live              what it never freed\n"
    "  heaptap report --metric resident          who owns each byte of its RSS\n"
    "  heaptap report --metric allocated --blocks\n"
    "  heaptap report app.heaptap@90s --heap 'pool.*'\n"
    "  heaptap report --tree --focus '^parse_' --hide '^std::'\n"
    "  heaptap report app.heaptap -o app.pb.gz   convert it for pprof\n",
    .run = run_report,
};
