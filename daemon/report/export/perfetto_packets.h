// Writes the packets of a Perfetto trace, and those that describe code: a sequence's stacks, frames
// and mappings, each when it is first needed, and the symbols of all sequences at the end.
#pragma once

#include <stdio.h>

#include "daemon/analysis/select/display_frames.h"
#include "proto/perfetto.pb-c.h"

#define PERFETTO(type, ...)                                                   \
    {                                                                         \
        PROTOBUF_C_MESSAGE_INIT(&perfetto__##type##__descriptor), __VA_ARGS__ \
    }

struct perfetto_packets {
    FILE *stream;
    const struct profile *profile;
    struct frames frames;
    uint32_t sequence;
    bool is_sequence_new;
    // The last sequence that each was written in, or 0. One more location stands for no stack.
    uint32_t *module_sequences, *location_sequences;
    ARRAY(uint8_t) packed;
    ARRAY(uint64_t) stack;
};

void perfetto_packets_init(struct perfetto_packets *packets, FILE *stream,
                           const struct profile *profile);
void perfetto_packets_free(struct perfetto_packets *packets);

// The packets that follow can use none of the ids before.
void perfetto_begin_sequence(struct perfetto_packets *packets);

// Writes a packet in the current sequence, at a time of the profile's.
void perfetto_put(struct perfetto_packets *packets, uint64_t time, Perfetto__TracePacket packet);

// Gives a stack of the profile an id in the current sequence.
void perfetto_put_stack(struct perfetto_packets *packets, uint32_t id, uint32_t node);

// Files, lines and inlined calls. They must come after every packet that uses their frames.
void perfetto_put_symbols(struct perfetto_packets *packets, uint64_t time);

// The trace's clocks start at 1, since a time of 0 would be left out of its packet.
static inline uint64_t perfetto_time(uint64_t time)
{
    return time + 1;
}
