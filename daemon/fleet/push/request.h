// One profile as a request to Pyroscope's push API, which is protobuf in the Connect protocol.
#pragma once

#include <stdint.h>

#include "daemon/base/array.h"
#include "daemon/base/memory.h"

#define REQUEST_PATH "/push.v1.PusherService/Push"
#define REQUEST_TYPE "application/proto"

// It owns all that it points to.
struct push_batch {
    ARRAY(char *) labels; // KEY=VALUE
    char *profile;        // a pprof file
    size_t size, unpacked_size;
    uint64_t time;        // that the figures describe, on the monotonic clock
    uint64_t time_of_day; // the same, as the file gives it
};

// Fills `body`, which is closed afterwards. If the clock has been set since the profile was made,
// the profile gets the time by the new setting.
void request_pack(struct memory_stream *body, struct push_batch *batch);

// The URL of the API on the server at `base`. The caller frees it.
char *request_url(const char *base);

void push_batch_free(struct push_batch *batch);
