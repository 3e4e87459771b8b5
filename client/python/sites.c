// Stacks are cut down to sites before they are kept, so memory follows the size of the code and not
// the number of paths through it. After a new peak, a site saves its total before that changes.
#include "client/python/sites.h"

#include "client/base/block_table.h"
#include "client/base/lock.h"

enum owner { USER, STANDARD, IMPORTER, PACKAGE, RUNNER, TOP_OF_TEST };

enum { OWNER_BITS = 3, CACHED_OWNERS = 1 << 14 };

static const uint64_t LOCK_TIMEOUT = MILLISECONDS(10000);

// The first that is part of a file's name decides.
static const struct {
    const char *part;
    enum owner owner;
} OWNERS[] = {
    {"/_pytest/runner.py", TOP_OF_TEST},
    // These three call functions that a test gives them, as in pytest.raises(ValueError, int, "").
    {"/_pytest/python_api.py", PACKAGE},
    {"/_pytest/raises.py", PACKAGE},
    {"/_pytest/recwarn.py", PACKAGE},
    {"/_pytest/", RUNNER},
    {"/heaptap/pytest.py", RUNNER},
    {"-packages/pluggy/", RUNNER},
    {"-packages/xdist/", RUNNER},
    {"-packages/execnet/", RUNNER},
    {"-packages/coverage/", RUNNER},
    {"/site-packages/", PACKAGE},
    {"/dist-packages/", PACKAGE},
    {"<frozen importlib._bootstrap>", IMPORTER},
    {"<frozen ", STANDARD},
    {"/lib/python3", STANDARD},
    {"/lib64/python3", STANDARD},
};

// Each is a frame above its owner, and so is relaxed.
static _Atomic uint64_t cached_owners[CACHED_OWNERS];

struct site {
    int64_t live;
    int64_t at_peak; // if `peak` is the current one; otherwise that is `live`
    int64_t peak;
    uint32_t frame_count;
    const heaptap_frame *frames;
};

// Raw blocks come and go without the GIL.
static struct lock lock;
static struct block_table sites; // by the address of their frames, which equal stacks share
static int64_t total, peak;
static _Atomic bool has_lost; // relaxed

static enum owner find_owner(heaptap_frame frame)
{
    struct heaptap_frame_info info = {"", ""};

    heaptap_describe_frame(frame, &info);
    for (size_t i = 0; i < sizeof OWNERS / sizeof *OWNERS; i++)
        if (strstr(info.file, OWNERS[i].part))
            return OWNERS[i].owner;
    return info.file[0] == '<' ? PACKAGE : USER; // generated, like a dataclass's __init__
}

static enum owner owner_of(heaptap_frame frame)
{
    _Atomic uint64_t *cached = &cached_owners[frame % CACHED_OWNERS];
    uint64_t entry = atomic_load_explicit(cached, memory_order_relaxed);

    if (entry >> OWNER_BITS != frame) {
        entry = (uint64_t)frame << OWNER_BITS | find_owner(frame);
        atomic_store_explicit(cached, entry, memory_order_relaxed);
    }
    return entry & ((1 << OWNER_BITS) - 1);
}

static bool is_runners_own(const heaptap_frame *stack, uint32_t depth)
{
    for (uint32_t i = 0; i < depth; i++) {
        enum owner owner = owner_of(stack[i]);
        if (owner != STANDARD && owner != IMPORTER)
            return owner >= RUNNER;
    }
    return false;
}

uint32_t sites_choose(const heaptap_frame *stack, uint32_t depth,
                      heaptap_frame site[MOST_SITE_FRAMES])
{
    heaptap_frame importer = 0;
    uint32_t count = 1;

    if (is_runners_own(stack, depth))
        return 0;

    site[0] = depth ? stack[0] : heaptap_frame_named("<unknown>", "<unknown>", 0);
    site[1] = site[0];
    for (uint32_t i = 0; i < depth; i++) {
        enum owner owner = owner_of(stack[i]);

        if (owner == TOP_OF_TEST)
            break;
        if (owner == IMPORTER) {
            // All that a module's code allocates goes to the line that caused the import.
            site[0] = importer = stack[i];
            count = 1;
        } else if (owner == USER) {
            if (count == 1 || (count < MOST_SITE_FRAMES && stack[i] != site[count - 1]))
                site[count++] = stack[i];
        } else if (count == 1 && !importer) {
            site[0] = stack[i];
        }
    }
    if (count > 1)
        return count;

    site[0] = importer ? importer : site[1]; // none is the user's
    return 2;
}

bool sites_reset(void)
{
    if (!lock_acquire(&lock, LOCK_TIMEOUT))
        return false;
    if (sites.entries)
        block_table_close(&sites);
    bool is_open = block_table_open(&sites, sizeof(struct site));
    if (!is_open)
        sites.entries = NULL;
    total = peak = 0;
    atomic_store_explicit(&has_lost, false, memory_order_relaxed);
    lock_release(&lock);
    return is_open;
}

void sites_note_loss(void)
{
    atomic_store_explicit(&has_lost, true, memory_order_relaxed);
}

static struct site *site_of(const struct heaptap_block *block)
{
    uint32_t slot = block_table_find(&sites, 0, (uintptr_t)block->frames);

    if (slot == NO_SLOT) {
        slot = block_table_take(&sites, 0, (uintptr_t)block->frames);
        if (slot == NO_SLOT)
            return NULL;
        *(struct site *)block_table_details(&sites, slot) =
            (struct site){.frame_count = block->frame_count, .frames = block->frames};
        block_table_attach(&sites, slot);
    }
    return block_table_details(&sites, slot);
}

void sites_count(const struct heaptap_block *block, bool is_freed)
{
    int64_t change = is_freed ? -(int64_t)block->size : (int64_t)block->size;

    if (!lock_acquire(&lock, LOCK_TIMEOUT)) {
        sites_note_loss();
        return;
    }

    struct site *site = sites.entries ? site_of(block) : NULL;
    if (site) {
        if (site->peak != peak)
            site->at_peak = site->live;
        site->peak = peak;
        site->live += change;
        total += change;
        peak = total > peak ? total : peak;
    } else {
        sites_note_loss();
    }
    lock_release(&lock);
}

static PyObject *describe_frames(const struct site *site)
{
    PyObject *frames = PyList_New(site->frame_count);

    for (uint32_t i = 0; frames && i < site->frame_count; i++) {
        struct heaptap_frame_info info = {"", ""};
        heaptap_describe_frame(site->frames[i], &info);
        PyObject *frame = Py_BuildValue("(yyI)", info.function, info.file, info.line);
        if (frame)
            PyList_SET_ITEM(frames, i, frame);
        else
            Py_CLEAR(frames);
    }
    return frames;
}

// Making objects frees others, which takes the lock. So each site is copied first.
static bool copy_site(uint32_t slot, struct site *copy)
{
    if (!lock_acquire(&lock, LOCK_TIMEOUT)) {
        sites_note_loss();
        return false;
    }

    bool exists = sites.entries && slot < sites.taken;
    if (exists) {
        *copy = *(struct site *)block_table_details(&sites, slot);
        copy->at_peak = copy->peak == peak ? copy->at_peak : copy->live;
    }
    lock_release(&lock);
    return exists;
}

PyObject *sites_list(void)
{
    PyObject *list = PyList_New(0);
    struct site site;

    for (uint32_t slot = 0; list && copy_site(slot, &site); slot++) {
        PyObject *row = Py_BuildValue("(LLN)", (long long)site.live, (long long)site.at_peak,
                                      describe_frames(&site));
        if (!row || PyList_Append(list, row) < 0)
            Py_CLEAR(list);
        Py_XDECREF(row);
    }
    if (!list || !atomic_load_explicit(&has_lost, memory_order_relaxed))
        return list;
    Py_DECREF(list);
    return PyErr_Format(PyExc_MemoryError, "heaptap could not count all of this test's blocks");
}
