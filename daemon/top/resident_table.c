#include "daemon/top/resident_table.h"

#include "daemon/base/memory.h"
#include "daemon/base/phrase.h"
#include "daemon/report/shared/resident_wording.h"
#include "daemon/report/shared/wording.h"

enum { MOST_OWNERS = 5 };

static char *name_part(const struct resident_summary_part *part)
{
    char *name = memory_copy_text(part_name(part->part));

    array_for_each (heap, &part->heaps)
        phrase_add(&name, heap == part->heaps.items ? ", of which " : ", ", "%s %s", heap->heap,
                   units_bytes(heap->tally.bytes).text);
    return name;
}

static void add_part(struct resident_table *table, const struct resident_summary *summary,
                     const struct resident_summary_part *part)
{
    *array_push(&table->rows) = (struct resident_row){
        part->tally.bytes,
        wording_uncertainty(summary->selection, summary->heap, &part->tally, false),
        part_key(part->part), name_part(part)};
    array_for_each (owner, &part->owners)
        *array_push(&table->rows) = (struct resident_row){
            owner->tally.bytes, wording_owner_uncertainty(summary, part->part, owner),
            part_key(part->part), wording_owner(summary, part->part, owner, RESIDENT_CALLERS),
            true};

    if (resident_matters(summary, &part->tally))
        phrase_add(&table->largest, " · ", "%s %.0f%%", part_name(part->part),
                   percent_of(part->tally.bytes, table->total));
}

static void fill(struct resident_table *table, const struct selection *selection)
{
    struct resident_summary summary;

    table->total = (double)selection->derived->choice.total;
    table->description = wording_resident(selection);
    table->largest = memory_copy_text("");
    table->notices = notices_of_derivation(selection);

    resident_summary_make(&summary, selection, RESIDENT_CALLERS, MOST_OWNERS);
    resident_drop_minor_owners(&summary);
    array_for_each (part, &summary.parts)
        add_part(table, &summary, part);
    array_for_each (advice, &summary.advice)
        *array_push(&table->advice) = wording_advice(&summary, advice);
    resident_summary_free(&summary);
}

void resident_table_make(struct resident_table *table, const struct profile *profile,
                         bool keeps_all_frames)
{
    const struct query query = {.derivation = DERIVED_RESIDENT,
                                .keeps_all_frames = keeps_all_frames};
    struct selection selection;
    struct error error;

    *table = (struct resident_table){0};
    if (selection_make(&selection, profile, &query, &error) == 0)
        fill(table, &selection);
    else
        table->description = memory_copy_text(
            profile->is_finished ? "no account of resident memory was taken"
                                 : "no account of resident memory has been taken yet");
    selection_free(&selection);
}

void resident_table_free(struct resident_table *table)
{
    array_for_each (row, &table->rows)
        free(row->name);
    array_for_each (text, &table->advice)
        free(*text);
    array_free(&table->rows);
    array_free(&table->advice);
    notices_free(&table->notices);
    free(table->description);
    free(table->largest);
    *table = (struct resident_table){0};
}
