#include "daemon/profile/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

// Where the linkers put an x86-64 executable that is not position-independent, and so has no bias.
#define FIXED_EXECUTABLE_START 0x400000

enum { BUFFER_SIZE = 128 << 10, MOST_DECODED = 128 << 20 };

static ssize_t read_file(struct input *input, void *bytes, size_t size, struct error *error)
{
    size_t taken = gzfread(bytes, 1, size, input->file);
    int cause = errno;
    int status;

    gzerror(input->file, &status);
    if (status == Z_ERRNO || status == Z_MEM_ERROR)
        return error_set(error, cause ? cause : EIO, "cannot read %s: %m", input->name);

    input->is_damaged = status != Z_OK;
    input->size += taken;
    if (input->size > INPUT_MOST_GUNZIPPED && !gzdirect(input->file))
        return error_set(error, EFBIG, "cannot read %s: it gunzips to more than the limit of 1 GiB",
                         input->name);
    return (ssize_t)taken;
}

// A session holds a lock on its file.
static bool is_in_use(int fd)
{
    if (flock(fd, LOCK_SH | LOCK_NB) < 0)
        return errno == EWOULDBLOCK;
    flock(fd, LOCK_UN);
    return false;
}

int input_open(struct input *input, int fd, const char *name, struct error *error)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_set(error, errno, "cannot read %s: %m", name);

    *input =
        (struct input){.name = name, .file = gzdopen(copy, "rb"), .is_in_use = is_in_use(copy)};
    if (!input->file) {
        close(copy);
        return error_set(error, ENOMEM, "cannot read %s: %m", name);
    }
    gzbuffer(input->file, BUFFER_SIZE);

    ssize_t size = read_file(input, input->start, sizeof input->start, error);
    if (size < 0) {
        input_close(input);
        return (int)size;
    }
    input->start_size = (size_t)size;
    return 0;
}

void input_close(struct input *input)
{
    gzclose(input->file);
    input->file = NULL;
}

ssize_t input_read(struct input *input, void *bytes, size_t size, struct error *error)
{
    size_t early = input->start_size - input->start_taken;
    if (early > size)
        early = size;
    memcpy(bytes, input->start + input->start_taken, early);
    input->start_taken += early;

    ssize_t rest = read_file(input, (char *)bytes + early, size - early, error);
    return rest < 0 ? rest : rest + (ssize_t)early;
}

int input_refuse(const struct input *input, struct error *error)
{
    return error_set(error, EBADMSG, "%s is not a profile; give " INPUT_KINDS, input->name);
}

uint64_t input_guess_bias(uint64_t start, uint64_t file_offset)
{
    return start - file_offset == FIXED_EXECUTABLE_START ? 0 : start - file_offset;
}

// Two bytes of a message can decode to a struct of a hundred, so its size alone bounds too little.
static void *allocate_within(void *budget, size_t size)
{
    size_t *left = budget;
    if (size > *left)
        return NULL;
    *left -= size;
    return malloc(size);
}

static void release(void *budget, void *block)
{
    (void)budget;
    free(block);
}

void *input_decode(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size)
{
    size_t budget = MOST_DECODED;
    ProtobufCAllocator allocator = {allocate_within, release, &budget};

    if (size > INPUT_MOST_MESSAGE)
        return NULL;
    return protobuf_c_message_unpack(type, &allocator, size, bytes);
}

void input_free_decoded(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}
