// A block's first frame is a heading: its function is the domain in decimal, and its line is the
// depth of the whole stack. Python's frames follow. A sampled block's size is its weight.
// When tracing is by site, a block has only its site's frames.
#include "client/python/traces.h"

#include <math.h>
#include <pthread.h>

#include "client/python/provider.h"
#include "client/python/sites.h"

enum { MOST_FRAMES = 1024, FILTER_BITS = 14 };

_Atomic uint64_t traces_interval;
THREAD_LOCAL uint32_t traces_pauses;

static uint32_t heap;
static _Atomic uint32_t frame_limit = 1; // relaxed, as are the next two and the tables
static _Atomic bool is_by_site;
static _Atomic uint32_t standard_limit;

static _Atomic heaptap_frame own_headings[MOST_FRAMES];

// Each cell counts at least the sampled blocks that hash to it, so most frees take no lock.
static _Atomic uint32_t filter[1 << FILTER_BITS];

static THREAD_LOCAL struct {
    uint64_t interval; // that `left` was drawn with
    uint64_t left;
    unsigned short random[3];
} sampler;

static uint64_t current_interval(void)
{
    return atomic_load_explicit(&traces_interval, memory_order_relaxed);
}

static _Atomic uint32_t *cell_of(uint64_t id)
{
    return &filter[id * 0x9e3779b97f4a7c15 >> (64 - FILTER_BITS)];
}

static void draw_gap(uint64_t interval)
{
    if (!sampler.interval)
        memcpy(sampler.random, &(uint64_t){clock_random()}, sizeof sampler.random);
    sampler.interval = interval;
    sampler.left = (uint64_t)(-log1p(-erand48(sampler.random)) * (double)interval);
}

// Returns the bytes that a block stands for, or 0 if it is no sample.
static uint64_t weigh(size_t size, uint64_t interval)
{
    if (unlikely(sampler.interval != interval))
        draw_gap(interval);
    if (likely(size <= sampler.left)) {
        sampler.left -= size;
        return 0;
    }
    draw_gap(interval);
    return (uint64_t)(0.5 + (double)size / -expm1(-(double)size / (double)interval));
}

static __attribute__((noinline)) heaptap_frame name_heading(unsigned domain, uint32_t depth)
{
    char text[sizeof "4294967295"];

    snprintf(text, sizeof text, "%u", domain);
    return heaptap_frame_named(text, NULL, depth);
}

static heaptap_frame heading_for(unsigned domain, uint32_t depth)
{
    if (domain != OWN_DOMAIN || depth >= MOST_FRAMES)
        return name_heading(domain, depth);

    heaptap_frame heading = atomic_load_explicit(&own_headings[depth], memory_order_relaxed);
    if (unlikely(!heading)) {
        heading = name_heading(domain, depth);
        atomic_store_explicit(&own_headings[depth], heading, memory_order_relaxed);
    }
    return heading;
}

static bool keep(const struct heaptap_block *block)
{
    struct heaptap_details details = {
        .frame_count = block->frame_count, .frames = block->frames, .frames_only = true};

    if (current_interval() > 1)
        atomic_fetch_add_explicit(cell_of(block->id), 1, memory_order_relaxed);
    heaptap_suspend();
    int result = heaptap_report(heap, block->id, block->size, &details);
    heaptap_resume();

    if (unlikely(traces_are_by_site())) {
        struct heaptap_block kept;
        if (result >= 0 && heaptap_find(heap, block->id, &kept) == 0)
            sites_count(&kept, false);
        else
            sites_note_loss();
    }
    return result >= 0;
}

static __attribute__((noinline)) bool keep_with_site(uint64_t id, uint64_t size, bool holds_gil)
{
    heaptap_frame stack[MOST_FRAMES];
    heaptap_frame site[MOST_SITE_FRAMES];
    uint32_t depth = provider_take(stack, MOST_FRAMES, holds_gil);
    uint32_t count = sites_choose(stack, depth < MOST_FRAMES ? depth : MOST_FRAMES, site);

    traces_remove(id, NULL); // an object from a free list has the block of an earlier one
    return count == 0 || keep(&(struct heaptap_block){
                             .id = id, .size = size, .frame_count = count, .frames = site});
}

static __attribute__((noinline)) bool keep_with_stack(unsigned domain, uintptr_t address,
                                                      uint64_t size, bool holds_gil)
{
    heaptap_frame frames[1 + MOST_FRAMES];
    uint32_t most = traces_frame_limit() < MOST_FRAMES ? traces_frame_limit() : MOST_FRAMES;
    uint32_t depth = provider_take(frames + 1, most, holds_gil);

    frames[0] = heading_for(domain, depth);
    return frames[0] && keep(&(struct heaptap_block){
                            .id = traces_id(domain, address),
                            .size = size,
                            .frame_count = 1 + (depth < most ? depth : most),
                            .frames = frames,
                        });
}

// The standard tracemalloc gets its records from the raw allocator, and so through our hooks. Only
// their sizes tell them apart: there is one for each block, and one for each new traceback.
static bool may_be_standard_record(size_t size)
{
    enum { TRACE = 16, TRACEBACK = 24, FRAME = 12 };
    uint32_t frames = atomic_load_explicit(&standard_limit, memory_order_relaxed);

    return frames > 0 && (size == TRACE || (size >= TRACEBACK && (size - TRACEBACK) % FRAME == 0 &&
                                            (size - TRACEBACK) / FRAME < frames));
}

bool traces_add(unsigned domain, uintptr_t address, size_t size, bool holds_gil)
{
    uint64_t interval = current_interval();

    if (traces_pauses || (interval > 1 && !(size = weigh(size, interval))))
        return true;
    if (likely(!traces_are_by_site()))
        return keep_with_stack(domain, address, size, holds_gil);
    if (domain == OWN_DOMAIN && !holds_gil && may_be_standard_record(size))
        return true;
    return keep_with_site(traces_id(domain, address), size, holds_gil);
}

static __attribute__((noinline)) bool remove_from_site(uint64_t id, struct heaptap_block *removed)
{
    struct heaptap_block block;

    if (heaptap_free(heap, id, NULL, &block) < 0)
        return false;
    sites_count(&block, true);
    if (removed)
        *removed = block;
    return true;
}

bool traces_remove(uint64_t id, struct heaptap_block *removed)
{
    if (unlikely(traces_are_by_site()))
        return remove_from_site(id, removed);
    if (current_interval() <= 1)
        return heaptap_free(heap, id, NULL, removed) == 0;
    if (!atomic_load_explicit(cell_of(id), memory_order_relaxed) ||
        heaptap_free(heap, id, NULL, removed) < 0)
        return false;
    atomic_fetch_sub_explicit(cell_of(id), 1, memory_order_relaxed);
    return true;
}

void traces_put_back(const struct heaptap_block *removed)
{
    keep(removed);
}

#if PYTHON_FROM(13)
// An object from a free list has the block of an earlier one, and should have its own stack.
static int on_object(PyObject *object, PyRefTracerEvent event, void *data)
{
    struct heaptap_block block;

    // Only the interpreter's own types have free lists, and strings, the commonest, have none.
    (void)data;
    if (event == PyRefTracer_CREATE && traces_are_on() && !PyUnicode_CheckExact(object) &&
        !PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) &&
        heaptap_find(heap, object_block(object), &block) == 0)
        traces_add(OWN_DOMAIN, block.id, block.size, true);
    return 0;
}

// There is room for one tracer, and another's is left alone.
static void follow_free_lists(bool follows)
{
    if (PyRefTracer_GetTracer(&(void *){NULL}) == (follows ? NULL : on_object))
        PyRefTracer_SetTracer(follows ? on_object : NULL, NULL);
}
#else
static void follow_free_lists(bool follows)
{
    (void)follows;
}
#endif

bool traces_start(uint32_t limit, uint64_t interval)
{
    if (traces_are_on())
        return true;
    if (!heap && !(heap = heaptap_register_exact(AHeapInfo_create("python.tracemalloc"))))
        return false;

    // A thread without the GIL may have added a block just after the last stop.
    heaptap_clear(heap);
    atomic_store_explicit(&frame_limit, limit, memory_order_relaxed);
    atomic_store_explicit(&traces_interval, interval, memory_order_release);
    follow_free_lists(interval == 1);
    return true;
}

void traces_stop(void)
{
    follow_free_lists(false);
    traces_clear();
    atomic_store_explicit(&traces_interval, 0, memory_order_relaxed);
    atomic_store_explicit(&is_by_site, false, memory_order_relaxed);
}

// Another thread may have had the sites' lock.
static void stop_in_child(void)
{
    if (traces_are_by_site()) {
        atomic_store_explicit(&traces_interval, 0, memory_order_relaxed);
        atomic_store_explicit(&is_by_site, false, memory_order_relaxed);
    }
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, stop_in_child);
}

bool traces_start_by_site(uint32_t standard_frame_limit)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    atomic_store_explicit(&standard_limit, standard_frame_limit, memory_order_relaxed);
    atomic_store_explicit(&is_by_site, true, memory_order_relaxed);
    if (sites_reset() && traces_start(traces_frame_limit(), 1))
        return true;
    atomic_store_explicit(&is_by_site, false, memory_order_relaxed);
    return false;
}

bool traces_are_by_site(void)
{
    return atomic_load_explicit(&is_by_site, memory_order_relaxed);
}

static bool remove_visited(void *data, const struct heaptap_block *block)
{
    (void)data;
    traces_remove(block->id, NULL);
    return true;
}

void traces_clear(void)
{
    if (current_interval() > 1)
        heaptap_each_block(heap, remove_visited, NULL); // empties the filter
    heaptap_clear(heap);
}

void traces_reset_peak(void)
{
    heaptap_reset_peak(heap);
}

uint32_t traces_frame_limit(void)
{
    return atomic_load_explicit(&frame_limit, memory_order_relaxed);
}

struct heaptap_totals traces_totals(void)
{
    struct heaptap_totals totals = {0};

    if (traces_are_on())
        heaptap_get_totals(heap, HEAPTAP_ALL_TAGS, &totals);
    return totals;
}

static struct heaptap_frame_info describe(heaptap_frame frame)
{
    struct heaptap_frame_info info = {"", ""};

    heaptap_describe_frame(frame, &info);
    return info;
}

static PyObject *make_traceback(const struct heaptap_block *block)
{
    if (block->frame_count <= 1)
        return Py_BuildValue("((si))", "<unknown>", 0);

    PyObject *traceback = PyTuple_New(block->frame_count - 1);
    for (uint32_t i = 1; traceback && i < block->frame_count; i++) {
        struct heaptap_frame_info info = describe(block->frames[i]);
        PyObject *file = PyUnicode_DecodeUTF8(info.file, strlen(info.file), "surrogateescape");
        if (file)
            PyUnicode_InternInPlace(&file);
        PyObject *frame = Py_BuildValue("(NI)", file, info.line);
        if (frame)
            PyTuple_SET_ITEM(traceback, i - 1, frame);
        else
            Py_CLEAR(traceback);
    }
    return traceback;
}

PyObject *traces_traceback(unsigned domain, uintptr_t address)
{
    struct heaptap_block block;

    if (!traces_are_on() || traces_are_by_site() ||
        heaptap_find(heap, traces_id(domain, address), &block) < 0)
        Py_RETURN_NONE;
    return make_traceback(&block);
}

struct listing {
    PyObject *traces;
    PyObject *tracebacks; // by the address of their frames, which equal stacks share
};

// Returns a borrowed reference, or NULL.
static PyObject *share_traceback(struct listing *listing, const struct heaptap_block *block)
{
    PyObject *key = PyLong_FromVoidPtr((void *)block->frames);
    PyObject *traceback = key ? PyDict_GetItem(listing->tracebacks, key) : NULL;

    if (key && !traceback) {
        PyObject *made = make_traceback(block);
        traceback = made ? PyDict_SetDefault(listing->tracebacks, key, made) : NULL;
        Py_XDECREF(made);
    }
    Py_XDECREF(key);
    return traceback;
}

static bool list_block(void *data, const struct heaptap_block *block)
{
    struct listing *listing = data;
    struct heaptap_frame_info heading = describe(block->frames[0]);
    PyObject *trace = Py_BuildValue(
        "(kKOI)", strtoul(heading.function, NULL, 10), (unsigned long long)block->size,
        share_traceback(listing, block), heading.line ? heading.line : 1);
    bool is_listed = trace && PyList_Append(listing->traces, trace) == 0;

    Py_XDECREF(trace);
    return is_listed;
}

PyObject *traces_list(void)
{
    // One snapshot must not show in the next.
    traces_pauses++;
    struct listing listing = {PyList_New(0), PyDict_New()};
    if (listing.traces && listing.tracebacks && traces_are_on() &&
        heaptap_each_block(heap, list_block, &listing) < 0)
        PyErr_NoMemory();
    traces_pauses--;

    Py_XDECREF(listing.tracebacks);
    if (PyErr_Occurred())
        Py_CLEAR(listing.traces);
    return listing.traces;
}
