#include "daemon/profile/foreign/folded_reader.h"

#include <math.h>
#include <string.h>

#include "daemon/base/memory.h"
#include "daemon/base/text_file.h"

#define DIGITS "0123456789"

// In a file whose roots are heaps. Later remarks of a root are not looked at.
enum { MOST_ROOTS = 1024, MOST_REMARKS = 32 };

struct stack {
    size_t first_frame, frame_count; // outermost first
    double bytes;
};

// An outermost frame that stands for a heap.
struct root {
    uint32_t location;
    uint32_t heap; // PROFILE_NONE if it is left out
};

struct folded {
    struct lines *lines;
    struct profile *profile;
    enum folded_meaning meaning;
    ARRAY(struct stack) stacks;
    ARRAY(uint32_t) frames; // locations
    ARRAY(struct root) roots;
    size_t with_two_amounts; // lines
    bool has_allocated_heap;
};

static const char *name_of(const struct profile *profile, uint32_t location)
{
    uint32_t line = profile->locations.items[location].first_line;
    return profile_text(profile, profile->lines.items[line].function);
}

static char *last_word(char *text)
{
    char *word = strchr(text, '\0');

    while (word > text && !strchr(" \t", word[-1]))
        word--;
    return word;
}

static bool parse_amount(const char *word, double *amount)
{
    char *end;

    *amount = strtod(word, &end);
    return strspn(word, DIGITS) && !word[strspn(word, DIGITS ".eE+")] && !*end &&
           *amount <= INPUT_MOST_AMOUNT;
}

static void refuse_line(struct folded *folded, const char *word)
{
    struct lines *lines = folded->lines;

    if (folded->stacks.count || strchr(lines->text, ';'))
        lines_fail(lines,
                   "a folded stack ends with a space and its bytes, as in 'main;load 4096', but "
                   "this one ends with '%.40s'",
                   word);
    else
        lines->status = input_refuse(lines->input, lines->error);
}

static void add_frames(struct folded *folded, char *text)
{
    struct profile *profile = folded->profile;

    while (text && folded->lines->status == 0) {
        const char *name = text_file_trim(strsep(&text, ";"));
        if (!*name)
            continue;

        struct profile_line line = {.function = profile_string(profile, name)};
        *array_push(&folded->frames) = profile_named_location(profile, &line, 1);
        if (profile->strings.count >= INPUT_MOST_ENTRIES ||
            folded->frames.count >= INPUT_MOST_NODES)
            lines_fail(folded->lines, "it is over the limit of 2^24 names or 2^26 frames in all");
    }
}

static void read_line(struct folded *folded, char *text)
{
    struct stack stack = {folded->frames.count};
    char *word = last_word(text);
    double other;

    if (!parse_amount(word, &stack.bytes) || (word == text && folded->stacks.count == 0)) {
        refuse_line(folded, word);
        return;
    }
    *word = '\0';
    word = last_word(text_file_trim(text));
    folded->with_two_amounts += word != text && parse_amount(word, &other);

    add_frames(folded, text);
    stack.frame_count = folded->frames.count - stack.first_frame;
    if (stack.frame_count > INPUT_MOST_FRAMES)
        lines_fail(folded->lines, "this stack is over the limit of 65,536 frames");
    if (folded->stacks.count >= INPUT_MOST_ENTRIES)
        lines_fail(folded->lines, "it is over the limit of 2^24 stacks");
    *array_push(&folded->stacks) = stack;
}

// After a heap's name come its remarks, each in brackets. The caller frees the name.
static char *heap_name_of(const char *root)
{
    char *name = memory_copy_text(root);
    char *remarks = strstr(name, " [");

    if (remarks && name[strlen(name) - 1] == ']')
        *remarks = '\0';
    return name;
}

// A root is a heap if it has the name of one, or lies outside the first frame of a thread.
static bool starts_with_heap(const struct folded *folded, const struct stack *stack)
{
    if (stack->frame_count < 2)
        return false;

    const uint32_t *frames = &folded->frames.items[stack->first_frame];
    const char *third = stack->frame_count > 2 ? name_of(folded->profile, frames[2]) : "";
    char *name = heap_name_of(name_of(folded->profile, frames[0]));
    bool is_heap = heap_is_in_total(name) || heap_is_total(name) || strcmp(name, "heap") == 0 ||
                   strcmp(third, "__libc_start_main") == 0 || strcmp(third, "start_thread") == 0;

    free(name);
    return is_heap;
}

static bool is_allocated_heap(const char *root)
{
    return strstr(root, " [allocated]") != NULL;
}

static uint32_t add_heap(struct profile *profile, const char *name)
{
    uint32_t string = profile_string(profile, name);

    for (uint32_t heap = 0; heap < profile->heaps.count; heap++)
        if (profile->heaps.items[heap].name == string)
            return heap;
    array_push(&profile->heaps)->name = string;
    return profile->heaps.count - 1;
}

// A remark that some roots lack is about its own heap.
static void note_remark(struct folded *folded, const char *heap, const char *remark)
{
    bool is_general = true;

    array_for_each (root, &folded->roots)
        is_general = is_general && strstr(name_of(folded->profile, root->location), remark);

    char *text = is_general ? memory_copy_text(remark) : memory_format("%s: %s", heap, remark);
    profile_note(folded->profile, PROFILE_NONE, true, text);
    free(text);
}

// `text` is "first] [second]".
static void note_remarks(struct folded *folded, const char *heap, char *text)
{
    text[strlen(text) - 1] = '\0';
    for (size_t count = 0; text && count < MOST_REMARKS; count++) {
        char *next = strstr(text, "] [");
        if (next)
            *next = '\0';
        if (*text && strcmp(text, "allocated") != 0)
            note_remark(folded, heap, text);
        text = next ? next + strlen("] [") : NULL;
    }
}

// A file can hold what one heap allocated beside what is live in others. We read one of the two.
static uint32_t read_root(struct folded *folded, const char *root)
{
    char *name = heap_name_of(root);
    bool is_allocated = is_allocated_heap(root);
    bool is_left_out =
        folded->has_allocated_heap && is_allocated != (folded->meaning == FOLDED_ALLOCATED);
    uint32_t heap = is_left_out ? PROFILE_NONE : add_heap(folded->profile, name);

    if (is_left_out) {
        char *text = memory_format("the heap %s is left out; to see it, %s --metric allocated",
                                   name, is_allocated ? "give" : "leave out");
        profile_note(folded->profile, PROFILE_NONE, false, text);
        free(text);
    } else if (strlen(name) < strlen(root)) {
        note_remarks(folded, name, name + strlen(name) + strlen(" ["));
    }
    free(name);
    return heap;
}

static const struct root *find_root(const struct folded *folded, uint32_t location)
{
    array_for_each (root, &folded->roots)
        if (root->location == location)
            return root;
    return NULL;
}

// Leaves the list empty if the roots are ordinary frames.
static void list_roots(struct folded *folded)
{
    bool are_heaps = false;

    array_for_each (stack, &folded->stacks)
        are_heaps = are_heaps || starts_with_heap(folded, stack);

    array_for_each (stack, &folded->stacks) {
        are_heaps &= stack->frame_count > 0 && folded->roots.count < MOST_ROOTS;
        if (!are_heaps)
            break;

        uint32_t location = folded->frames.items[stack->first_frame];
        if (!find_root(folded, location)) {
            array_push(&folded->roots)->location = location;
            folded->has_allocated_heap |= is_allocated_heap(name_of(folded->profile, location));
        }
    }

    if (!are_heaps)
        array_free(&folded->roots);
    array_for_each (root, &folded->roots)
        root->heap = read_root(folded, name_of(folded->profile, root->location));
}

static void add_site(struct folded *folded, const struct stack *stack)
{
    struct profile *profile = folded->profile;
    const struct root *root =
        folded->roots.count ? find_root(folded, folded->frames.items[stack->first_frame]) : NULL;
    struct profile_site key = {.heap = root ? root->heap : 0};

    if (key.heap == PROFILE_NONE)
        return;
    for (size_t i = root ? 1 : 0; i < stack->frame_count; i++)
        key.node = profile_node(profile, key.node, folded->frames.items[stack->first_frame + i]);

    uint32_t site = profile_site(profile, &key);
    struct site_totals totals = *profile->sites.items[site].totals;
    struct tally *tally = folded->meaning == FOLDED_PEAK        ? &totals.peak
                          : folded->meaning == FOLDED_ALLOCATED ? &totals.allocated
                                                                : &totals.live;
    tally->bytes = fmin(tally->bytes + stack->bytes, INPUT_MOST_AMOUNT);
    profile_set_totals(profile, site, &totals);
}

static void fill_profile(struct folded *folded)
{
    static const unsigned KNOWN[] = {[FOLDED_UNSTATED] = LACKS_LIVE,
                                     [FOLDED_LIVE] = LACKS_LIVE,
                                     [FOLDED_PEAK] = LACKS_PEAK,
                                     [FOLDED_ALLOCATED] = LACKS_ALLOCATED};
    struct profile *profile = folded->profile;

    profile->is_finished = true;
    profile->lacks = LACKS_EVERYTHING & ~KNOWN[folded->meaning];
    array_push(&profile->processes)->name =
        profile_string(profile, basename(folded->lines->input->name));
    if (folded->meaning == FOLDED_UNSTATED)
        profile_note(profile, PROFILE_NONE, false,
                     "folded stacks do not say what they count, and these are taken as live "
                     "bytes; if they are not, give --metric peak or --metric allocated");

    list_roots(folded);
    if (profile->heaps.count == 0)
        add_heap(profile, "heap");
    array_for_each (stack, &folded->stacks)
        add_site(folded, stack);
}

void folded_read(struct lines *lines, enum folded_meaning meaning, struct profile *profile)
{
    struct folded folded = {lines, profile, meaning};

    do {
        if (lines->text[0] != '#')
            read_line(&folded, lines->text);
    } while (lines_next(lines));

    if (lines->status == 0 && folded.stacks.count == 0)
        lines->status = input_refuse(lines->input, lines->error);
    if (folded.with_two_amounts == folded.stacks.count)
        lines_fail(lines, "every line ends with two numbers, as in a difference; give the two "
                          "profiles to 'heaptap diff'");
    if (lines->status == 0)
        fill_profile(&folded);

    array_free(&folded.roots);
    array_free(&folded.frames);
    array_free(&folded.stacks);
}
