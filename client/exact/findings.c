#include "client/exact/findings.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "client/base/scratch.h"
#include "client/exact/queries.h"
#include "client/session/heaps.h"
#include "client/session/session.h"
#include "client/stream/journal.h"
#include "client/unwind/names.h"
#include "common/text.h"

enum { MOST_RECORDED_FRAMES = 512, LINE_SIZE = 4096 };

static _Atomic uint64_t counts[LAST_PROGRAM_HEAP + 1]; // relaxed

// One scratch buffer holds both.
struct draft {
    char line[LINE_SIZE];
    _Alignas(
        RECORD_ALIGNMENT) char record[sizeof(struct record_finding) +
                                      sizeof(heaptap_frame[2][MOST_RECORDED_FRAMES]) + LINE_SIZE];
};

static void add_hex(struct text *text, const char *before, uint64_t number)
{
    text_add(text, before);
    text_add(text, "0x");
    text_add_number(text, number, 16);
}

static void add_block(struct text *text, const char *before, const struct heaptap_block *block)
{
    add_hex(text, before, block->id);
    text_add(text, " (");
    text_add_number(text, block->size, 10);
    text_add(text, block->size == 1 ? " byte)" : " bytes)");
}

// "at file.c:12", or "at libfoo.so+0x1234", which addr2line can read.
static void add_site(struct text *text, const struct heaptap_block *block)
{
    struct heaptap_frame_info info;

    if (block->frame_count == 0 || names_describe_frame(block->frames[0], &info) < 0) {
        text_add(text, " at an unknown place");
        return;
    }

    text_add(text, " at ");
    if (info.address) {
        const struct record_frame *frame = journal_find(JOURNAL_FRAMES, block->frames[0]);
        const struct record_module *module = journal_find(JOURNAL_MODULES, frame->module);
        text_add(text, basename(info.file));
        add_hex(text, module ? "+" : "", frame->address - (module ? module->bias : 0));
    } else {
        text_add(text, info.file[0] ? info.file : info.function);
        text_add(text, ":");
        text_add_number(text, info.line, 10);
    }
}

static void add_subject(struct text *text, const struct finding *finding)
{
    static const char *const openings[] = {
        [FINDING_DUPLICATE] = "duplicate allocation of ",
        [FINDING_OVERLAP] = "overlapping allocation of ",
        [FINDING_UNKNOWN_FREE] = "free of unknown block ",
        [FINDING_DOUBLE_FREE] = "double free of ",
        [FINDING_WRONG_HEAP] = "wrong-heap free of ",
        [FINDING_LEAK] = "leak of ",
    };
    enum finding_kind kind = finding->kind;

    if (kind == FINDING_CALLERS_OWN)
        text_add(text, finding->text);
    else if (kind == FINDING_DUPLICATE || kind == FINDING_OVERLAP || kind == FINDING_LEAK)
        add_block(text, openings[kind], &finding->block);
    else
        add_hex(text, openings[kind], finding->block.id);
    if (kind == FINDING_LEAK)
        text_add(text, " allocated");
    add_site(text, &finding->block);
}

static void add_clash(struct text *text, const struct finding *finding)
{
    if (finding->kind == FINDING_DOUBLE_FREE) {
        text_add(text, "; it was first freed");
    } else if (finding->kind == FINDING_WRONG_HEAP) {
        text_add(text, "; it was allocated in ");
        text_add(text, heaps[finding->other_heap].name);
    } else if (finding->kind == FINDING_DUPLICATE || finding->kind == FINDING_OVERLAP) {
        add_block(text, "; ", &finding->other);
        text_add(text, " is live, and was allocated");
    } else {
        return;
    }
    add_site(text, &finding->other);
}

static struct text start_line(struct text line, uint32_t heap)
{
    line.size--; // for the newline
    text_add(&line, "heaptap: ");
    text_add(&line, heaps[heap].name);
    text_add(&line, ": ");
    return line;
}

// One write, so that threads' lines do not mix.
static void print_line(struct text line)
{
    for (size_t i = 0; i < line.length; i++)
        if ((unsigned char)line.buffer[i] < ' ' || line.buffer[i] == '\x7f')
            line.buffer[i] = '?';
    line.buffer[line.length] = '\n';
    while (system_call(SYS_write, STDERR_FILENO, line.buffer, line.length + 1) == -EINTR)
        continue;
}

static uint16_t copy_stack(uint32_t *to, const struct heaptap_block *block)
{
    uint32_t depth =
        block->frame_count < MOST_RECORDED_FRAMES ? block->frame_count : MOST_RECORDED_FRAMES;

    if (depth)
        memcpy(to, block->frames, depth * sizeof *to);
    return (uint16_t)depth;
}

static void send_finding(struct record_finding *record, const struct finding *finding,
                         const char *text)
{
    record->heap = (uint16_t)finding->heap;
    record->depth = copy_stack(record->frames, &finding->block);
    record->other_depth = copy_stack(record->frames + record->depth, &finding->other);

    char *end = stpcpy((char *)(record->frames + record->depth + record->other_depth), text) + 1;
    record->header = record_header_for(RECORD_FINDING, (uint64_t)(end - (char *)record));
    session_send(finding->heap, &record->header);
}

void findings_publish(const struct finding *finding)
{
    struct scratch *scratch = scratch_find(__builtin_frame_address(0));

    static_assert(sizeof(struct draft) <= sizeof scratch->record, "a draft fits");
    atomic_fetch_add_explicit(&counts[finding->heap], 1, memory_order_relaxed);
    if (!scratch)
        return;

    struct draft *draft = (struct draft *)scratch->record;
    struct text line = start_line(TEXT_IN(draft->line), finding->heap);
    size_t prefix = line.length;
    add_subject(&line, finding);
    add_clash(&line, finding);
    send_finding((struct record_finding *)draft->record, finding, line.buffer + prefix);
    print_line(line);
    scratch_return(scratch);
}

uint64_t findings_count(uint32_t heap)
{
    return atomic_load_explicit(&counts[heap], memory_order_relaxed);
}

struct leaks {
    uint32_t heap;
    uint64_t count;
};

static bool publish_leak(void *data, const struct heaptap_block *block)
{
    struct leaks *leaks = data;

    findings_publish(&(struct finding){FINDING_LEAK, leaks->heap, .block = *block});
    leaks->count++;
    return true;
}

int findings_check_leaks(uint32_t heap)
{
    struct leaks leaks = {heap};
    char buffer[2 * HEAP_NAME_SIZE];

    int result = queries_each_block(heap, publish_leak, &leaks);
    if (result < 0 || leaks.count == 0)
        return result;

    struct text line = start_line(TEXT_IN(buffer), heap);
    text_add_number(&line, leaks.count, 10);
    text_add(&line, leaks.count == 1 ? " block leaked" : " blocks leaked");
    print_line(line);
    return (int)leaks.count;
}
