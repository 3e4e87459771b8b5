// An input is a recording. Its checksums are put right first, so that mutations reach the decoder;
// a checksum of 1 is left wrong, so that damage is tried too.
#include "daemon/base/memory.h"
#include "daemon/profile/recording_format.h"
#include "test/fuzz/fuzz.h"

static void mend_checksums(uint8_t *bytes, size_t size)
{
    struct chunk_header header;

    for (size_t at = sizeof(struct recording_header); at + sizeof header <= size;) {
        memcpy(&header, bytes + at, sizeof header);
        if (le32toh(header.size) > size - at - sizeof header)
            return;
        if (le32toh(header.checksum) != 1)
            header.checksum = htole32(chunk_checksum(&header, bytes + at + sizeof header));
        memcpy(bytes + at, &header, sizeof header);
        at += sizeof header + le32toh(header.size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!recording_recognise(bytes, size))
        return 0;

    uint8_t *copy = memcpy(memory_zeroed(size, 1), bytes, size);
    mend_checksums(copy, size);
    fuzz_load(copy, size);
    free(copy);
    return 0;
}
