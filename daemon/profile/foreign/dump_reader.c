#include "daemon/profile/foreign/dump_reader.h"

#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/profile/foreign/allocator_frames.h"

#define JEMALLOC_START "heap_v2/"
#define GPERFTOOLS_START "heap profile:"

struct amount {
    uint64_t blocks, bytes;
};

// As the dump has them, before any scaling.
struct figures {
    struct amount live, allocated;
};

struct stack {
    size_t first_frame, frame_count; // innermost first
    struct figures figures;
};

enum dump_kind {
    DUMP_JEMALLOC,
    DUMP_COUNTED, // gperftools' heap profiler, which sees every block
    DUMP_SAMPLED, // tcmalloc's sample of what is live
    DUMP_GROWTH,  // the calls for which tcmalloc took more from the system
    DUMP_GO,
};

struct dump {
    struct lines *lines;
    struct profile *profile;
    enum dump_kind kind;
    uint64_t interval; // 0 if unknown
    struct figures stated, sum;
    bool has_map, awaits_figures;
    ARRAY(struct stack) stacks;
    ARRAY(uint64_t) frames;
    ARRAY(struct dumped_address) addresses; // distinct, and in order
    struct memory_map map;
};

bool dump_recognise(const char *line)
{
    return strncmp(line, JEMALLOC_START, strlen(JEMALLOC_START)) == 0 ||
           strncmp(line, GPERFTOOLS_START, strlen(GPERFTOOLS_START)) == 0;
}

static bool take_amount(char **text, struct amount *amount)
{
    return lines_take_decimal(text, &amount->blocks) && lines_take(text, ":") &&
           lines_take_decimal(text, &amount->bytes);
}

static bool take_figures(struct dump *dump, char **text, struct figures *figures)
{
    if (take_amount(text, &figures->live) && lines_take(text, "[") &&
        take_amount(text, &figures->allocated) && lines_take(text, "]"))
        return true;
    return lines_fail(dump->lines, "expected figures such as '3: 96 [5: 160]'; the dump is cut "
                                   "short or damaged, so copy or make it again");
}

static bool take_kind(struct dump *dump, char *text)
{
    static const struct {
        const char *label;
        enum dump_kind kind;
    } KINDS[] = {
        {"heapprofile", DUMP_COUNTED}, {"heap_v2/", DUMP_SAMPLED}, {"heapz_v2/", DUMP_SAMPLED},
        {"growth", DUMP_GROWTH},       {"heap/", DUMP_GO},
    };

    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (lines_take(&text, KINDS[i].label)) {
            dump->kind = KINDS[i].kind;
            dump->interval = dump->kind == DUMP_COUNTED;
            return !strchr(KINDS[i].label, '/') || lines_take_decimal(&text, &dump->interval);
        }
    }
    return false;
}

static void read_heading(struct dump *dump)
{
    struct lines *lines = dump->lines;
    char *text = lines->text;

    if (lines_take(&text, JEMALLOC_START)) {
        if (!lines_take_decimal(&text, &dump->interval) || *text || !dump->interval)
            lines_fail(lines, "expected a sampling interval, as in 'heap_v2/524288'");
        return;
    }

    lines_take(&text, GPERFTOOLS_START);
    if (!take_figures(dump, &text, &dump->stated))
        return;
    if (!lines_take(&text, "@") || !take_kind(dump, text))
        lines_fail(lines, "heaptap does not know how this kind of dump was sampled; convert it "
                          "with 'pprof -proto'");
    else if (dump->kind == DUMP_GO)
        lines_fail(lines, "this is a Go profile in text; fetch it without '?debug=1', or convert "
                          "it with 'pprof -proto'");
    else if (dump->kind == DUMP_SAMPLED && !dump->interval)
        lines_fail(lines, "tcmalloc took no samples; set TCMALLOC_SAMPLE_PARAMETER=524288");
}

static void add_stack(struct dump *dump, char *text)
{
    struct stack stack = {dump->frames.count};

    for (uint64_t address; *text;) {
        if (lines_take(&text, "(nil)"))
            continue;
        if (!lines_take(&text, "0x") || !lines_take_hex(&text, &address)) {
            lines_fail(dump->lines, "expected an address such as 0x401136, and found '%.40s'",
                       text + strspn(text, " \t"));
            return;
        }
        if (address)
            *array_push(&dump->frames) = address;
    }

    stack.frame_count = dump->frames.count - stack.first_frame;
    if (stack.frame_count > INPUT_MOST_FRAMES)
        lines_fail(dump->lines, "this stack is over the limit of 65,536 frames");
    if (dump->frames.count >= INPUT_MOST_NODES || dump->stacks.count >= INPUT_MOST_ENTRIES)
        lines_fail(dump->lines, "it is over the limit of 2^24 stacks or 2^26 frames in all");
    *array_push(&dump->stacks) = stack;
}

static void add_amount(struct amount *sum, struct amount part)
{
    sum->blocks += part.blocks;
    sum->bytes += part.bytes;
}

static void set_figures(struct dump *dump, struct figures figures)
{
    if (dump->lines->status < 0)
        return;
    dump->stacks.items[dump->stacks.count - 1].figures = figures;
    add_amount(&dump->sum.live, figures.live);
    add_amount(&dump->sum.allocated, figures.allocated);
}

static void read_gperftools_line(struct dump *dump, char *text)
{
    struct figures figures;

    if (!take_figures(dump, &text, &figures))
        return;
    if (!lines_take(&text, "@"))
        lines_fail(dump->lines, "expected an @ and a stack after the figures");
    add_stack(dump, text);
    set_figures(dump, figures);
}

static void check_has_figures(struct dump *dump)
{
    if (dump->awaits_figures)
        lines_fail(dump->lines, "the last stack has no line 't*:' with its figures; the dump is "
                                "cut short or damaged, so copy or make it again");
}

// The lines of single threads repeat the figures of "t*". Those with "f:" are on fragmentation.
static void read_jemalloc_line(struct dump *dump, char *text)
{
    struct figures figures;
    uint64_t thread;

    if (lines_take(&text, "@")) {
        check_has_figures(dump);
        add_stack(dump, text);
        dump->awaits_figures = true;
    } else if (lines_take(&text, "t*:")) {
        if (take_figures(dump, &text, &figures) && dump->awaits_figures)
            set_figures(dump, figures);
        dump->awaits_figures = false;
    } else if (!(lines_take(&text, "t") && lines_take_decimal(&text, &thread)) &&
               !lines_take(&text, "f:") && !lines_take(&text, "frag_util:")) {
        lines_fail(dump->lines, "expected a stack, figures or MAPPED_LIBRARIES, and found '%.40s'",
                   dump->lines->text);
    }
}

static void read_stacks(struct dump *dump)
{
    struct lines *lines = dump->lines;

    while (!dump->has_map && lines_next(lines)) {
        dump->has_map = memory_map_recognise(lines->text);
        if (!dump->has_map && lines->text[0] != '#')
            (dump->kind == DUMP_JEMALLOC ? read_jemalloc_line : read_gperftools_line)(dump,
                                                                                      lines->text);
    }
    check_has_figures(dump);
}

// It serves both arrays, since an address is the first member of a `struct dumped_address`.
static int compare_addresses(const void *one, const void *other)
{
    uint64_t first = *(const uint64_t *)one;
    uint64_t second = *(const uint64_t *)other;

    return (first > second) - (first < second);
}

static void list_addresses(struct dump *dump)
{
    struct table index = {0};

    array_for_each (frame, &dump->frames) {
        bool is_known = false;
        table_for_each_match (match, &index, hash_pair(*frame, 0))
            is_known |= dump->addresses.items[match.index].address == *frame;
        if (!is_known) {
            table_add(&index, hash_pair(*frame, 0), dump->addresses.count);
            array_push(&dump->addresses)->address = *frame;
        }
    }
    table_free(&index);

    if (dump->addresses.count >= INPUT_MOST_ENTRIES)
        lines_fail(dump->lines, "it is over the limit of 2^24 addresses");
    else if (dump->addresses.count)
        qsort(dump->addresses.items, dump->addresses.count, sizeof *dump->addresses.items,
              compare_addresses);
}

static struct dumped_address *frame_of(const struct dump *dump, const struct stack *stack,
                                       size_t depth)
{
    return bsearch(&dump->frames.items[stack->first_frame + depth], dump->addresses.items,
                   dump->addresses.count, sizeof *dump->addresses.items, compare_addresses);
}

static void link_callees(struct dump *dump)
{
    array_for_each (stack, &dump->stacks) {
        const struct dumped_address *callee = NULL;
        for (size_t depth = 0; depth < stack->frame_count; depth++) {
            struct dumped_address *frame = frame_of(dump, stack, depth);
            frame->callee = callee;
            callee = frame;
        }
    }
}

// As jeprof and pprof do, this takes all of a stack's samples to be of their mean size. jemalloc
// adjusts what it writes so that this formula gives its own estimate.
static void add_scaled(struct tally *sum, struct amount amount, uint64_t interval)
{
    double scale = 1;

    if (interval > 1 && amount.blocks && amount.bytes)
        scale = -1 / expm1(-(double)amount.bytes / (double)amount.blocks / (double)interval);
    sum->bytes = fmin(sum->bytes + (double)amount.bytes * scale, INPUT_MOST_AMOUNT);
    sum->blocks = fmin(sum->blocks + (double)amount.blocks * scale, INPUT_MOST_AMOUNT);
}

static uint32_t add_nodes(struct dump *dump, const struct stack *stack,
                          struct allocator_frames *allocators)
{
    uint32_t *locations = memory_zeroed(stack->frame_count + 1, sizeof *locations);
    uint32_t node = 0;

    for (size_t i = 0; i < stack->frame_count; i++)
        locations[i] = frame_of(dump, stack, i)->location;

    size_t own = allocator_frames_count(allocators, locations, stack->frame_count);
    for (size_t i = stack->frame_count; i-- > own;)
        node = profile_node(dump->profile, node, locations[i]);
    free(locations);
    return node;
}

static void add_sites(struct dump *dump)
{
    struct profile *profile = dump->profile;
    struct allocator_frames allocators;

    allocator_frames_init(&allocators, profile);
    array_for_each (stack, &dump->stacks) {
        struct profile_site key = {.node = add_nodes(dump, stack, &allocators)};
        uint32_t site = profile_site(profile, &key);
        struct site_totals totals = *profile->sites.items[site].totals;

        if (!(profile->lacks & LACKS_LIVE))
            add_scaled(&totals.live, stack->figures.live, dump->interval);
        if (!(profile->lacks & LACKS_ALLOCATED))
            add_scaled(&totals.allocated, stack->figures.allocated, dump->interval);
        profile_set_totals(profile, site, &totals);
    }
    allocator_frames_free(&allocators);
}

// jemalloc names a dump PREFIX.PID.NUMBER.CAUSE.heap.
static uint32_t pid_in_name(const char *path)
{
    const char *name = basename(path);
    const char *dot = strstr(name, ".heap");
    char *end;

    for (int parts = 0; dot && parts < 3; parts++)
        dot = memrchr(name, '.', (size_t)(dot - name));
    if (!dot)
        return 0;

    unsigned long pid = strtoul(dot + 1, &end, 10);
    bool has_number = *end == '.' && strspn(end + 1, "0123456789") == strcspn(end + 1, ".");
    return has_number && pid <= INT32_MAX ? (uint32_t)pid : 0;
}

// Where a dump has no figures for what was allocated, jemalloc writes zeros and tcmalloc repeats
// those for what is live.
static unsigned lacks_of(const struct dump *dump)
{
    const struct figures *sum = &dump->sum;
    unsigned lacks = LACKS_PEAK | LACKS_VARIANCE | LACKS_HISTOGRAMS;

    if (dump->kind == DUMP_GROWTH)
        return lacks | LACKS_LIVE;
    if (sum->allocated.bytes == 0 ||
        (dump->kind == DUMP_SAMPLED && sum->allocated.bytes == sum->live.bytes))
        return lacks | LACKS_ALLOCATED;
    return lacks;
}

static void describe(struct dump *dump)
{
    struct profile *profile = dump->profile;
    bool is_jemalloc = dump->kind == DUMP_JEMALLOC;
    uint32_t program = dump->map.program;
    const char *heap = is_jemalloc                 ? "jemalloc"
                       : dump->kind == DUMP_GROWTH ? "tcmalloc.growth"
                                                   : "tcmalloc";

    profile->is_finished = true;
    profile->lacks = lacks_of(dump);
    *array_push(&profile->processes) = (struct profile_process){
        .pid = is_jemalloc ? pid_in_name(dump->lines->input->name) : 0,
        .name =
            profile_string(profile, program ? basename(profile_text(profile, program)) : "unknown"),
        .command = program,
    };
    *array_push(&profile->heaps) =
        (struct profile_heap){0, profile_string(profile, heap), dump->interval, dump->interval};

    // jemalloc's own total is adjusted apart from its stacks, and so is not their sum.
    bool lacks_stacks = dump->sum.live.bytes < dump->stated.live.bytes ||
                        dump->sum.allocated.bytes < dump->stated.allocated.bytes;
    if (lacks_stacks)
        profile_note(profile, PROFILE_NONE, true,
                     "the dump's stacks add up to less than its first line says, so some are "
                     "missing");
    if (!dump->has_map)
        profile_note(profile, PROFILE_NONE, is_jemalloc,
                     "the dump ends before its list of mappings, so it may be cut short, and its "
                     "calls have no names");
}

void dump_read(struct lines *lines, const struct binary_namer *namer, struct profile *profile)
{
    struct dump dump = {lines, profile};

    read_heading(&dump);
    read_stacks(&dump);
    memory_map_read(&dump.map, lines, profile);
    list_addresses(&dump);
    if (lines->status == 0) {
        describe(&dump);
        link_callees(&dump);
        memory_map_place(&dump.map, profile, dump.addresses.items, dump.addresses.count, namer);
        add_sites(&dump);
    }

    memory_map_free(&dump.map);
    array_free(&dump.addresses);
    array_free(&dump.frames);
    array_free(&dump.stacks);
}
