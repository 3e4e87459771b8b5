// Writes a recording whose accounts of resident memory are known. It lasts ten seconds, with a
// snapshot and an account of each process every second. That at 3 s is named "warm".
//
//     pid         part      MiB  owners
//     100 shop    live       20  keep 16 and pin 4, both sampled
//                 overhead    1  "headers"
//                 freed    20 t  until 5 s, and then 80: "top of the heap" 2, and pin the rest
//                 mappings   32  parse 24, sampled, of the heap "python"; and map_buffer 8
//                 stacks      4  "worker"
//                 globals     1  /bin/shop
//                 files      12  /usr/lib/libc.so.6, which helper has too
//                 shared     16  share, which helper has too
//                 profiler    2
//     101 helper  live        8  assist; and the two shared parts
//     102 brief   live       50  hurry, until it ends at 3.5 s
//
// So shop has 148 MiB at "warm", 188 at its highest and 168 at the end, and 3 MiB in swap.
//
// The words that it takes: "running" for a session that goes on, in place of a finished command;
// "jemalloc" or "unknown" for shop's allocator; "tight" if it would give nothing back.
#include <string.h>
#include <unistd.h>

#include "daemon/base/units.h"
#include "daemon/profile/history.h"
#include "daemon/profile/recording.h"

enum { SECONDS = 10, INTERVAL = 4096, SHOP = 0, HELPER, BRIEF };

static const uint64_t MIB = 1 << 20;

static struct profile *profile;
static char **words;

static bool has_word(const char *wanted)
{
    for (char **word = words; *word; word++)
        if (strcmp(*word, wanted) == 0)
            return true;
    return false;
}

static uint32_t text(const char *string)
{
    return profile_string(profile, string);
}

static uint32_t call(uint32_t caller, const char *function)
{
    struct profile_module module = {.path = text("/bin/shop")};
    struct profile_line line = {text(function), 0, text("/src/shop.c"), 7};
    uint32_t location = profile_location(profile, profile_module(profile, &module), line.function);

    if (profile->locations.items[location].line_count == 0)
        profile_set_lines(profile, location, &line, 1);
    return profile_node(profile, caller, location);
}

static struct account_row *add(struct profile_account *account, enum resident_part part,
                               uint64_t mebibytes, const char *label, const char *function)
{
    struct account_row *row = array_push(&account->rows);

    *row = (struct account_row){part, text(label), .bytes = (double)(mebibytes * MIB)};
    row->node = function ? call(call(0, "main"), function) : 0;
    account->figures.parts[part] += mebibytes * MIB;
    return row;
}

static struct account_row *sampled(struct account_row *row)
{
    row->samples = 400;
    row->variance = row->bytes * row->bytes / 400;
    return row;
}

static void add_shared(struct profile_account *account)
{
    add(account, PART_FILES, 12, "/usr/lib/libc.so.6", NULL);
    add(account, PART_SHARED, 16, NULL, "share");
    account->figures.shared[PART_FILES] = 12 * MIB;
    account->figures.shared[PART_SHARED] = 16 * MIB;
}

static void fill_shop(struct profile_account *account, uint64_t second)
{
    struct account_figures *figures = &account->figures;

    sampled(add(account, PART_LIVE, 16, NULL, "keep"));
    sampled(add(account, PART_LIVE, 4, NULL, "pin"));
    add(account, PART_OVERHEAD, 1, "headers", NULL);
    add(account, PART_FREED, 2, "top of the heap", NULL);
    sampled(add(account, PART_FREED, (second <= 5 ? 20 * second : 80) - 2, NULL, "pin"));
    sampled(add(account, PART_MAPPINGS, 24, NULL, "parse"))->heap = text("python");
    add(account, PART_MAPPINGS, 8, NULL, "map_buffer");
    add(account, PART_STACKS, 4, "worker", NULL);
    add(account, PART_GLOBALS, 1, "/bin/shop", NULL);
    add(account, PART_PROFILER, 2, NULL, NULL);
    add_shared(account);

    figures->swapped = 3 * MIB;
    figures->arenas = 9;
    if (!has_word("tight"))
        figures->releasable = figures->freed_in_other_arenas = figures->parts[PART_FREED] / 2;
    if (has_word("jemalloc") || has_word("unknown"))
        figures->allocator = has_word("unknown") ? ALLOCATOR_UNKNOWN : ALLOCATOR_JEMALLOC;
}

static void take_account(struct profile_snapshot *snapshot, uint32_t process)
{
    struct profile_account account = {process, .time = snapshot->time, .name = snapshot->name};

    account.figures = (struct account_figures){.interval = INTERVAL, .allocator = ALLOCATOR_GLIBC};
    if (process == SHOP)
        fill_shop(&account, snapshot->time / SECOND);
    else if (process == BRIEF)
        add(&account, PART_LIVE, 50, NULL, "hurry");
    else if (add(&account, PART_LIVE, 8, NULL, "assist"))
        add_shared(&account);

    uint64_t rss = account_total(&account.figures);
    uint64_t pss = rss - (process == BRIEF ? 0 : 14 * MIB);
    *array_push(&snapshot->rss) = (struct snapshot_rss){process, rss, .proportional_bytes = pss};
    if (rss > profile->processes.items[process].peak_rss)
        profile->processes.items[process].peak_rss = rss;
    profile_add_account(profile, &account);
}

static void set_stage(void)
{
    bool is_over = !has_word("running");
    enum process_ending ending = is_over ? PROCESS_EXITED : PROCESS_RUNNING;
    const struct profile_process processes[] = {
        {100, 1, text("shop"), .end_time = SECONDS * SECOND + 2, ending},
        {101, 100, text("helper"), .end_time = SECONDS * SECOND + 1, ending},
        {102, 100, text("brief"), .end_time = 3500 * MILLISECOND, PROCESS_EXITED},
    };

    profile->is_launch = profile->is_finished = is_over;
    memcpy(array_extend(&profile->processes, 3), processes, sizeof processes);
    *array_push(&profile->heaps) = (struct profile_heap){SHOP, text("libc.malloc"), 1, 1};

    struct tally kept = tally_of_sample(16 * MIB, 1);
    struct profile_site site = {0, call(call(0, "main"), "keep")};
    profile_set_totals(profile, profile_site(profile, &site),
                       &(struct site_totals){kept, kept, kept});
}

int main(int argc, char **argv)
{
    (void)argc;
    words = argv;
    profile = profile_create();
    set_stage();

    for (uint64_t second = 1; second <= SECONDS; second++) {
        profile->duration = second * SECOND;
        struct profile_snapshot *snapshot =
            history_take(profile, profile->duration, second == 3 ? text("warm") : 0);
        if (second <= 3)
            take_account(snapshot, BRIEF);
        take_account(snapshot, HELPER);
        take_account(snapshot, SHOP);
    }

    struct recording_writer *writer = recording_writer_create(STDOUT_FILENO);
    int result = recording_write(writer, profile, RECORDING_WHOLE);
    recording_writer_destroy(writer);
    profile_destroy(profile);
    return result < 0;
}
