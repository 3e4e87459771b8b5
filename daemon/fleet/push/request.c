#include "daemon/fleet/push/request.h"

#include <string.h>

#include "daemon/fleet/shared/clock.h"
#include "daemon/fleet/shared/fold.h"
#include "proto/push.pb-c.h"

// Slewing moves both clocks alike, so they drift apart only by a step or a suspension.
static const uint64_t LEAST_STEP = SECOND;

// If the copy fails, the profile goes as it is, and the server judges its time.
static void correct_time(struct push_batch *batch)
{
    uint64_t time = clock_time_of_day(batch->time);
    struct memory_stream copy;

    if (time < batch->time_of_day + LEAST_STEP && batch->time_of_day < time + LEAST_STEP)
        return;

    int result = pprof_copy_with_time(memory_stream_open(&copy), batch->profile, batch->size,
                                      batch->unpacked_size, time);
    memory_stream_close(&copy);
    if (result < 0) {
        free(copy.bytes);
        return;
    }
    free(batch->profile);
    batch->profile = copy.bytes;
    batch->size = copy.size;
    batch->unpacked_size = fold_unpacked_size(&copy);
    batch->time_of_day = time;
}

static Pyroscope__Label *make_label(const char *pair)
{
    Pyroscope__Label *label = memory_zeroed(1, sizeof *label);

    pyroscope__label__init(label);
    label->value = memory_copy_text(pair);
    label->name = strsep(&label->value, "=");
    return label;
}

void request_pack(struct memory_stream *body, struct push_batch *batch)
{
    Pyroscope__PushRequest request = PYROSCOPE__PUSH_REQUEST__INIT;
    Pyroscope__Series series = PYROSCOPE__SERIES__INIT;
    Pyroscope__Sample sample = PYROSCOPE__SAMPLE__INIT;
    ARRAY(Pyroscope__Label *) labels = {0};

    correct_time(batch);
    array_for_each (pair, &batch->labels)
        *array_push(&labels) = make_label(*pair);

    sample.raw_profile = (ProtobufCBinaryData){batch->size, (uint8_t *)batch->profile};
    series.n_labels = labels.count;
    series.labels = labels.items;
    series.n_samples = 1;
    series.samples = (Pyroscope__Sample *[]){&sample};
    request.n_series = 1;
    request.series = (Pyroscope__Series *[]){&series};

    *body = (struct memory_stream){.size = pyroscope__push_request__get_packed_size(&request)};
    body->bytes = memory_zeroed(body->size + 1, 1);
    pyroscope__push_request__pack(&request, (uint8_t *)body->bytes);

    array_for_each (label, &labels) {
        free((*label)->name);
        free(*label);
    }
    array_free(&labels);
}

static size_t length_without(const char *text, size_t length, const char *ending)
{
    size_t cut = strlen(ending);
    return length >= cut && memcmp(text + length - cut, ending, cut) == 0 ? length - cut : length;
}

// People also give the URL of the API itself, or that of the older one, /ingest.
char *request_url(const char *base)
{
    const char *path = strchrnul(strstr(base, "://") + strlen("://"), '/');
    size_t length = length_without(path, strlen(path), "/");

    length = length_without(path, length, REQUEST_PATH);
    length = length_without(path, length, "/ingest");
    return memory_format("%.*s" REQUEST_PATH, (int)(path + length - base), base);
}

void push_batch_free(struct push_batch *batch)
{
    array_for_each (label, &batch->labels)
        free(*label);
    array_free(&batch->labels);
    free(batch->profile);
}
