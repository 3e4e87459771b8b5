// Speaks the client's protocol to the socket that its first argument names. It reports one block of
// 4242 bytes, commits the fault that its second argument names, and exits once it has been dropped.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/ring.h"

enum { HEAP = 1, BLOCK_SIZE = 4242 };

static int connection;
static struct ring ring;

static void join(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct hello hello = {STREAM_MAGIC, STREAM_VERSION, HELLO_FROM_START};
    struct session_config config;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec part = {&config, sizeof config};
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    int memory;

    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    connection = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) < 0 ||
        write(connection, &hello, sizeof hello) < 0 ||
        recvmsg(connection, &message, MSG_WAITALL) != sizeof config)
        abort();
    memcpy(&memory, CMSG_DATA((struct cmsghdr *)control), sizeof memory);

    // If the daemon's mapping could be cut short, reading it would kill the daemon.
    if (ftruncate(memory, 0) == 0)
        abort();
    char *shared = mmap(NULL, RING_DATA_OFFSET + ring_data_length(config.ring_size),
                        PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    ring = (struct ring){(void *)shared, shared + RING_DATA_OFFSET, config.ring_size};
}

static void put_bytes(const void *bytes, size_t size)
{
    if (ring.size)
        ring_write(&ring, bytes, size);
    else
        send(connection, bytes, size, MSG_NOSIGNAL);
}

static void put(struct record_header *record, enum record_type type, size_t size)
{
    *record = record_header_for(type, size);
    put_bytes(record, record->size);
}

static struct record_sample *make_sample(uint32_t slot, uint16_t depth)
{
    size_t size = sizeof(struct record_sample) + depth * sizeof(uint32_t);
    struct record_sample *sample = calloc(1, size + RECORD_ALIGNMENT);

    *sample = (struct record_sample){record_header_for(RECORD_SAMPLE, size), slot, BLOCK_SIZE,
                                     .heap = HEAP, .depth = depth};
    for (uint16_t i = 0; i < depth; i++)
        sample->frames[i] = 1;
    return sample;
}

static void put_sample(const struct record_sample *sample)
{
    put_bytes(sample, sample->header.size);
}

// The block has the deepest stack that is allowed.
static void behave(void)
{
    put(&(struct record_heap){.heap = HEAP, .interval = 1, .name = "mock"}.header, RECORD_HEAP,
        sizeof(struct record_heap));
    put(&(struct record_frame){.address = 0x1000}.header, RECORD_FRAME,
        sizeof(struct record_frame));
    put_sample(make_sample(0, MAX_DEPTH));
    while (ring.status->tail != ring.head)
        usleep(1000);
}

static void fill_randomly(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)bytes)[i] = (char)random();
}

static void garbage(void)
{
    char bytes[4096];

    fill_randomly(bytes, sizeof bytes);
    put_bytes(bytes, sizeof bytes);
}

static void zeros(void)
{
    put_bytes((char[64]){0}, 64);
}

static void double_free(void)
{
    put_sample(make_sample(1, 1));
    for (int i = 0; i < 2; i++)
        put(&(struct record_free){.slot = 1}.header, RECORD_FREE, sizeof(struct record_free));
}

static void distant_slot(void)
{
    put_sample(make_sample(MAX_SLOTS - 1, 1));
}

static void unknown_frame(void)
{
    struct record_sample *sample = make_sample(1, 1);

    sample->frames[0] = 2;
    put_sample(sample);
}

// Only the header, since the refusal must not wait for the rest.
static void long_record(void)
{
    struct record_free start = {record_header_for(RECORD_MODULE, MAX_RECORD_SIZE + 1)};

    put_bytes(&start, sizeof start);
}

static void deep_stack(void)
{
    put_sample(make_sample(1, MAX_DEPTH + 1));
}

static void long_heap_name(void)
{
    struct record_heap record = {.heap = HEAP + 1, .interval = 1};

    memset(record.name, 'x', sizeof record.name);
    put(&record.header, RECORD_HEAP, sizeof record);
}

static void long_symbol(void)
{
    struct record_frame *record = calloc(1, MAX_RECORD_SIZE);

    memset(record->symbol, 'x', MAX_SYMBOL_SIZE);
    put(&record->header, RECORD_FRAME, sizeof *record + MAX_SYMBOL_SIZE + 1);
}

static void head_ahead(void)
{
    ring.status->head = ring.head + 2 * ring.size;
}

static void head_behind(void)
{
    ring.status->head = 0;
}

static void head_within_record(void)
{
    put_bytes(make_sample(1, 8), sizeof(struct record_sample));
}

static void scribbled_status(void)
{
    fill_randomly(ring.status, sizeof *ring.status);
}

// Leaves half of a record as a real client would: in the ring but not published, or in the socket.
static void interrupt_record(int signal)
{
    const struct record_sample *sample = make_sample(1, 8);
    size_t half = sample->header.size / 2;

    if (ring.size)
        memcpy(ring.data + ring.head, sample, half);
    else
        put_bytes(sample, half);
    raise(signal);

    if (ring.size)
        put_sample(sample);
    else
        put_bytes((const char *)sample + half, half);
    exit(0);
}

static void killed_halfway(void)
{
    interrupt_record(SIGKILL);
}

static void stopped_halfway(void)
{
    interrupt_record(SIGSTOP);
}

static const struct {
    const char *name;
    void (*commit)(void);
} FAULTS[] = {
    {"garbage", garbage},
    {"zeros", zeros},
    {"double_free", double_free},
    {"distant_slot", distant_slot},
    {"unknown_frame", unknown_frame},
    {"long_record", long_record},
    {"deep_stack", deep_stack},
    {"long_heap_name", long_heap_name},
    {"long_symbol", long_symbol},
    {"head_ahead", head_ahead},
    {"head_behind", head_behind},
    {"head_within_record", head_within_record},
    {"scribbled_status", scribbled_status},
    {"killed_halfway", killed_halfway},
    {"stopped_halfway", stopped_halfway},
};

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;

    join(argv[1]);
    behave();
    for (size_t i = 0; i < sizeof FAULTS / sizeof *FAULTS; i++)
        if (strcmp(argv[2], FAULTS[i].name) == 0)
            FAULTS[i].commit();
    while (!ring.status->is_over)
        usleep(1000);
    return 0;
}
