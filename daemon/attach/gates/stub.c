#include "daemon/attach/gates/stub.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/attach.h"
#include "daemon/base/memory.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

// They change with the layout, so that another release takes room of its own.
static const uint64_t STATE_TAG = 0x0165746174737468;
static const uint64_t CONFIG_TAG = 0x0167696e6f637468;

enum { LOADER_LOCKS = 3, LARGEST_LOADER_STATE = 1 << 16 };

#define IS_AT(type, field, offset) (offsetof(struct type, field) == (offset))
static_assert(IS_AT(stub_state, armed, STATE_ARMED) && IS_AT(stub_state, busy, STATE_BUSY) &&
                  IS_AT(stub_state, is_granted, STATE_GRANTED) &&
                  IS_AT(stub_state, has_fork_handlers, STATE_HAS_FORK_HANDLERS) &&
                  IS_AT(stub_config, add_fork_handlers, CONFIG_ADD_FORK_HANDLERS) &&
                  IS_AT(stub_config, dlopen, CONFIG_DLOPEN) &&
                  IS_AT(stub_config, dlerror, CONFIG_DLERROR) &&
                  IS_AT(stub_config, find_errno, CONFIG_FIND_ERRNO) &&
                  IS_AT(stub_config, try_lock, CONFIG_TRY_LOCK) &&
                  IS_AT(stub_config, unlock, CONFIG_UNLOCK) &&
                  IS_AT(stub_config, errno_to_dlerror, CONFIG_ERRNO_TO_DLERROR) &&
                  IS_AT(stub_config, locks, CONFIG_LOCKS) &&
                  IS_AT(stub_config, locks_end, CONFIG_LOCKS_END) &&
                  IS_AT(stub_config, entry, CONFIG_ENTRY) &&
                  IS_AT(stub_config, caught_signals, CONFIG_CAUGHT_SIGNALS) &&
                  IS_AT(stub_config, is_loaded, CONFIG_IS_LOADED) &&
                  IS_AT(stub_config, has_xsave, CONFIG_HAS_XSAVE) &&
                  IS_AT(stub_config, unsafe, CONFIG_UNSAFE) &&
                  IS_AT(stub_config, socket, CONFIG_SOCKET) &&
                  IS_AT(attach_request, forbidden_calls, REQUEST_PATH_SIZE) &&
                  sizeof(struct attach_request) == REQUEST_SIZE &&
                  MOST_ATTACH_FILES == REQUEST_FILES,
              "as stub_layout.h has them");

// glibc's on x86-64, whatever this command was built for.
struct mutex {
    uint32_t futex, count, owner, users, kind, spins;
    uint64_t links[2];
};
static_assert(sizeof(struct mutex) == MUTEX_SIZE && offsetof(struct mutex, count) == MUTEX_COUNT,
              "likewise");

static bool are_loader_locks(const struct mutex *locks)
{
    for (const struct mutex *lock = locks; lock < locks + LOADER_LOCKS; lock++)
        if (lock->kind != PTHREAD_MUTEX_RECURSIVE || lock->futex > 2 || lock->spins ||
            lock->links[0] || lock->links[1])
            return false;
    return true;
}

// They have no symbols, but are the only recursive mutexes in a row in the loader's state.
static bool find_locks(struct stub_config *config, const struct image *image)
{
    const size_t size = LOADER_LOCKS * sizeof(struct mutex);
    unsigned matches = 0;
    Elf64_Sym state;

    if (!image_find(image, image->loader, "_rtld_global", &state) ||
        state.st_size > LARGEST_LOADER_STATE)
        return false;
    char *bytes = memory_zeroed(state.st_size, 1);
    image_read(image, state.st_value, bytes, state.st_size);
    for (size_t at = 0; at + size <= state.st_size; at += sizeof(uint64_t)) {
        if (are_loader_locks((const void *)(bytes + at))) {
            config->locks = state.st_value + at;
            matches++;
        }
    }
    free(bytes);
    config->locks_end = config->locks + size;
    return matches == 1;
}

static bool find_functions(struct stub_config *config, const struct image *image)
{
    Elf64_Sym error_number, error_text;

    config->dlopen = image_address(image, image->glibc, "dlopen");
    config->dlerror = image_address(image, image->glibc, "dlerror");
    config->find_errno = image_address(image, image->glibc, "__errno_location");
    config->add_fork_handlers = image_address(image, image->glibc, "__register_atfork");
    config->try_lock = image_address(image, image->glibc, "pthread_mutex_trylock");
    config->unlock = image_address(image, image->glibc, "pthread_mutex_unlock");
    if (!image_find(image, image->glibc, "errno", &error_number) ||
        !image_find(image, image->glibc, "__libc_dlerror_result", &error_text))
        return false;
    config->errno_to_dlerror = (int64_t)(error_text.st_value - error_number.st_value);
    return config->add_fork_handlers && config->dlopen && config->dlerror && config->find_errno &&
           config->try_lock && config->unlock;
}

#ifdef __x86_64__
extern const uint8_t stub_code[], stub_disarm[], stub_pointers[], stub_end[];

static bool write_code(const void *context, uint64_t address, uint8_t *bytes)
{
    const struct stub *stub = context;
    const uint64_t pointers[] = {stub->state_address, stub->config_address};

    (void)address;
    memcpy(bytes, stub_code, (size_t)(stub_pointers - stub_code));
    memcpy(bytes + (stub_pointers - stub_code), pointers, sizeof pointers);
    return true;
}

static uint64_t place_code(struct stub *stub, slack_list *slack)
{
    unsigned unused, features = 0;

    __get_cpuid(1, &unused, &unused, &features, &unused);
    stub->config.has_xsave = features & bit_OSXSAVE;
    uint64_t code = slack_place_code(slack, (size_t)(stub_end - stub_code), write_code, stub);
    stub->disarming_code = code + (uint64_t)(stub_disarm - stub_code);
    return code;
}
#else
static uint64_t place_code(struct stub *stub, slack_list *slack)
{
    (void)stub, (void)slack;
    return 0;
}
#endif

int stub_plan(struct stub *stub, const struct image *image, slack_list *slack, struct error *error)
{
    *stub = (struct stub){.config.tag = CONFIG_TAG};
    if (!image_address(image, image->loader, "_dl_find_object") &&
        !image_address(image, image->glibc, "_dl_find_object"))
        return error_set(error, ENOTSUP,
                         "its glibc is older than 2.35, which attaching needs; restart it with "
                         "'heaptap exec'");
    if (!find_functions(&stub->config, image) || !find_locks(&stub->config, image))
        return error_set(error, ENOTSUP,
                         "its glibc is not laid out as this heaptap expects; restart it with "
                         "'heaptap exec'");

    stub->state_address = slack_place_data(slack, sizeof(struct stub_state), STATE_TAG, true);
    stub->config_address = slack_place_data(slack, sizeof stub->config, CONFIG_TAG, false);
    if (stub->state_address && stub->config_address)
        stub->code = place_code(stub, slack);
    if (!stub->code)
        return error_set(error, ENOSPC,
                         "none of its libraries has a kilobyte to spare at the end of its code; "
                         "restart it with 'heaptap exec'");
    return 0;
}

bool stub_read_earlier(const struct image *image, const slack_list *slack,
                       struct stub_config *config)
{
    uint64_t address = slack_find_data(slack, sizeof *config, CONFIG_TAG);

    return address && image_read(image, address, config, sizeof *config);
}

bool stub_read_state(const struct stub *stub, int memory, struct stub_state *state)
{
    return pread(memory, state, sizeof *state, (off_t)stub->state_address) == sizeof *state;
}

static bool write_flag(int memory, uint64_t address, uint32_t value)
{
    return pwrite(memory, &value, sizeof value, (off_t)address) == sizeof value;
}

bool stub_set_armed(const struct stub *stub, int memory, bool is_armed)
{
    return write_flag(memory, stub->state_address + STATE_ARMED, is_armed);
}

bool stub_grant(const struct stub *stub, int memory)
{
    return write_flag(memory, stub->state_address + STATE_GRANTED, true);
}
