#include "client/unwind/names.h"

#include <errno.h>
#include <string.h>

#include "client/base/pages.h"
#include "client/stream/journal.h"
#include "client/unwind/unwinder.h"

enum { FIRST_ENTRIES = 512 };

struct name {
    enum record_type type;
    uint32_t line;
    const char *texts[2];
    size_t lengths[2];
    uint32_t hash;
    uint32_t number; // the result
};

// An entry is a name's hash above its number, or 0. It is released once the record is in the
// journal. A table that has been outgrown is never unmapped.
struct name_table {
    uint64_t mask;
    _Atomic uint64_t entries[];
};

static struct name_table *_Atomic name_table; // released when it is replaced
static uint32_t count;

static uint64_t mix(uint64_t hash, const char *text, size_t length)
{
    for (; length >= sizeof hash; length -= sizeof hash, text += sizeof hash) {
        uint64_t word;
        memcpy(&word, text, sizeof word);
        hash = (hash ^ word ^ hash >> 29) * 0x9e3779b97f4a7c15;
    }
    while (length-- > 0)
        hash = (hash ^ (uint8_t)*text++ ^ hash >> 29) * 0x9e3779b97f4a7c15;
    return hash;
}

static enum journal_list list_of(const struct name *name)
{
    return name->type == RECORD_TAG ? JOURNAL_TAGS : JOURNAL_FRAMES;
}

static bool is_record_of(const struct record_name *record, const struct name *name)
{
    if (!record || record->header.type != name->type || record->line != name->line)
        return false;

    const char *text = record->texts;
    for (int i = 0; i < 2; text += name->lengths[i++] + 1)
        if (strncmp(text, name->texts[i], name->lengths[i]) != 0 || text[name->lengths[i]] != '\0')
            return false;
    return true;
}

static uint32_t look_up(const struct name *name)
{
    const struct name_table *table = atomic_load_explicit(&name_table, memory_order_acquire);

    for (uint64_t index = name->hash; table; index++) {
        uint64_t entry =
            atomic_load_explicit(&table->entries[index & table->mask], memory_order_acquire);
        if (entry == 0)
            break;
        if (entry >> 32 == name->hash &&
            is_record_of(journal_find(list_of(name), (uint32_t)entry), name))
            return (uint32_t)entry;
    }
    return 0;
}

static void place(struct name_table *table, uint64_t entry)
{
    uint64_t index = entry >> 32;

    while (atomic_load_explicit(&table->entries[index & table->mask], memory_order_relaxed))
        index++;
    atomic_store_explicit(&table->entries[index & table->mask], entry, memory_order_release);
}

static struct name_table *table_with_room(void)
{
    struct name_table *old = atomic_load_explicit(&name_table, memory_order_relaxed);

    if (old && 2 * (uint64_t)count < old->mask)
        return old;

    uint64_t entries = old ? 4 * (old->mask + 1) : FIRST_ENTRIES;
    struct name_table *table = pages_map(sizeof *table + entries * sizeof *table->entries);
    if (!table)
        return NULL;

    table->mask = entries - 1;
    for (uint64_t i = 0; old && i <= old->mask; i++) {
        uint64_t entry = atomic_load_explicit(&old->entries[i], memory_order_relaxed);
        if (entry)
            place(table, entry);
    }
    atomic_store_explicit(&name_table, table, memory_order_release);
    return table;
}

static void add_job(void *argument)
{
    struct name *name = argument;
    size_t size = sizeof(struct record_name) + name->lengths[0] + name->lengths[1] + 2;

    name->number = look_up(name);
    struct name_table *table = name->number ? NULL : table_with_room();
    struct record_name *record = table ? journal_reserve(list_of(name), size) : NULL;
    if (!record)
        return;

    record->header = record_header_for(name->type, size);
    record->line = name->line;
    memcpy(record->texts, name->texts[0], name->lengths[0]);
    memcpy(record->texts + name->lengths[0] + 1, name->texts[1], name->lengths[1]);
    name->number = journal_commit(list_of(name), &record->header);
    place(table, (uint64_t)name->hash << 32 | name->number);
    count++;
}

static uint32_t number_of(struct name name)
{
    uint64_t hash = (uint64_t)name.line << 8 | name.type;

    for (int i = 0; i < 2; i++) {
        name.texts[i] = name.texts[i] ? name.texts[i] : "";
        name.lengths[i] = strnlen(name.texts[i], LONGEST_NAME);
        hash = mix(hash * 0x9e3779b97f4a7c15 + 1, name.texts[i], name.lengths[i]);
    }
    name.hash = (uint32_t)(hash >> 32);

    name.number = look_up(&name);
    if (!name.number)
        unwinder_run(add_job, &name);
    return name.number;
}

heaptap_tag names_tag(const char *name)
{
    return name && *name ? number_of((struct name){RECORD_TAG, 0, {name}}) : 0;
}

const char *names_tag_text(heaptap_tag tag)
{
    const struct record_name *record = journal_find(JOURNAL_TAGS, tag);
    return record ? record->texts : "";
}

heaptap_frame names_frame(const char *function, const char *file, uint32_t line)
{
    return number_of((struct name){RECORD_NAMED_FRAME, line, {function, file}});
}

int names_describe_frame(heaptap_frame frame, struct heaptap_frame_info *info)
{
    const struct record_name *named = journal_find(JOURNAL_FRAMES, frame);

    if (!named || !info)
        return -EINVAL;
    if (named->header.type == RECORD_NAMED_FRAME) {
        *info =
            (struct heaptap_frame_info){named->texts, strchr(named->texts, '\0') + 1, named->line};
        return 0;
    }

    const struct record_frame *native = (const void *)named;
    const struct record_module *module = journal_find(JOURNAL_MODULES, native->module);
    *info = (struct heaptap_frame_info){"", module ? module->path : "", 0, (void *)native->address};
    return 0;
}
