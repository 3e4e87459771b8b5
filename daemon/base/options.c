#include "daemon/base/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/units.h"

enum { MAX_OPTIONS = 64, FIRST_LONG_CODE = 256, HELP_COLUMN = 28, USUAL_FAILURE = 2 };

static const struct option_spec HELP = {"help", 'h', .help = "show this help"};

// The groups, flattened into what getopt_long() takes.
struct parser {
    struct option longs[MAX_OPTIONS + 1];
    const struct option_spec *specs[MAX_OPTIONS];
    void *targets[MAX_OPTIONS];
    char letters[2 * MAX_OPTIONS + 3];
    int count;
};

static void add_option(struct parser *parser, const struct option_spec *spec, void *target)
{
    int index = parser->count++;
    int code = spec->letter ? spec->letter : FIRST_LONG_CODE + index;

    parser->specs[index] = spec;
    parser->targets[index] = target;
    parser->longs[index] = (struct option){spec->name, spec->argument != NULL, NULL, code};
    if (spec->letter) {
        char *end = strchr(parser->letters, '\0');
        end[0] = spec->letter;
        end[1] = spec->argument ? ':' : '\0';
    }
}

static int find_option(const struct parser *parser, int code)
{
    for (int i = 0; i < parser->count; i++)
        if (parser->longs[i].val == code)
            return i;
    return -1;
}

// "heaptap record", or "heaptapd" for a program that is one command.
static const char *full_name(const struct command *command)
{
    static char name[64];
    snprintf(name, sizeof name, "%s%s%s", program_invocation_short_name, command->name ? " " : "",
             command->name ? command->name : "");
    return name;
}

static void print_option(const struct option_spec *spec)
{
    int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");

    width += printf("--%s %s", spec->name, spec->argument ? spec->argument : "");
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    for (const char *line = spec->help; *line; width = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - width, "", length, line);
        line += length + (line[length] != '\0');
    }
}

static void print_help(const struct command *command, const struct parser *parser)
{
    const char *lead = "Usage:";

    for (const char *line = command->usage; *line; lead = "") {
        int length = (int)strcspn(line, "\n");
        printf("%-6s %s %.*s\n", lead, full_name(command), length, line);
        line += length + (line[length] != '\0');
    }
    printf("\n%s.\n\nOptions:\n", command->summary);
    for (int i = 0; i < parser->count; i++)
        print_option(parser->specs[i]);
    if (command->details)
        printf("\n%s", command->details);
}

static void refuse_unknown(const struct command *command, const struct parser *parser,
                           const char *word)
{
    int known = find_option(parser, optopt);

    if (known >= 0)
        options_refuse(command, "--%s takes no value", parser->specs[known]->name);
    if (optopt)
        options_refuse(command, "unknown option '-%c'", optopt);
    options_refuse(command, "unknown option '%s'", word);
}

// getopt_long() accepts abbreviations, which a later release could make ambiguous.
static void refuse_abbreviation(const struct command *command, const struct option_spec *spec,
                                char **argv)
{
    const char *word = argv[optind - 1] == optarg ? argv[optind - 2] : argv[optind - 1];

    if (strcspn(word + 2, "=") != strlen(spec->name))
        options_refuse(command, "unknown option '%s' (did you mean --%s?)", word, spec->name);
}

char **options_parse(const struct command *command, const struct option_group *groups, int argc,
                     char **argv)
{
    struct parser parser = {0};
    struct error error;

    snprintf(parser.letters, sizeof parser.letters, "%s:", command->runs_command ? "+" : "");
    for (; groups->specs; groups++)
        for (const struct option_spec *spec = groups->specs; spec->name; spec++)
            add_option(&parser, spec, groups->target);
    add_option(&parser, &HELP, NULL);

    for (optind = 0;;) {
        int long_index = -1;
        int code = getopt_long(argc, argv, parser.letters, parser.longs, &long_index);
        if (code == -1)
            return argv + optind;
        if (code == '?')
            refuse_unknown(command, &parser, argv[optind - 1]);
        if (code == ':')
            options_refuse(command, "%s needs a value", argv[optind - 1]);

        int index = find_option(&parser, code);
        const struct option_spec *spec = parser.specs[index];
        if (long_index >= 0)
            refuse_abbreviation(command, spec, argv);
        if (spec == &HELP) {
            print_help(command, &parser);
            exit(0);
        }
        if (spec->parse((char *)parser.targets[index] + spec->offset, optarg, &error) < 0)
            options_refuse(command, "--%s: %s", spec->name, error.text);
    }
}

void options_refuse(const struct command *command, const char *format, ...)
{
    struct error error;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);

    error_set(&error, EINVAL, "%s; see '%s --help'", error.text, full_name(command));
    exit(command_fail(command, &error));
}

int command_fail(const struct command *command, const struct error *error)
{
    error_print("%s", error->text);
    return command->failure_status ? command->failure_status : USUAL_FAILURE;
}

int option_flag(void *field, const char *value, struct error *error)
{
    (void)value, (void)error;
    *(bool *)field = true;
    return 0;
}

int option_text(void *field, const char *value, struct error *error)
{
    (void)error;
    *(const char **)field = value;
    return 0;
}

int option_texts(void *field, const char *value, struct error *error)
{
    (void)error;
    *array_push((text_list *)field) = value;
    return 0;
}

int option_count(void *field, const char *value, struct error *error)
{
    char *end;
    long long count = strtoll(value, &end, 10);

    if (*end || count < 1 || count == INT64_MAX)
        return error_set(error, EINVAL, "'%s' is not a whole number of 1 or more", value);
    *(uint64_t *)field = (uint64_t)count;
    return 0;
}

int option_bytes(void *field, const char *value, struct error *error)
{
    int result = units_parse_bytes(value, field, error);

    if (result == 0 && *(uint64_t *)field == 0)
        return error_set(error, EINVAL, "the size must be at least 1 byte");
    return result;
}

int option_time(void *field, const char *value, struct error *error)
{
    int result = units_parse_time(value, field, error);

    if (result == 0 && *(uint64_t *)field == 0)
        return error_set(error, EINVAL, "the time must be more than 0");
    return result;
}
