// Naming a place means decoding a line table and hashing two strings, so names are cached. A freed
// code object's address is soon another's: each free starts a new era for the addresses that hash
// alike, and an entry holds only in the era that it was made in.
#include "client/python/provider.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "client/base/clock.h"
#include "client/loader/library.h"
#include "client/loader/module.h"

enum { CACHE_BITS = 14, ERA_BITS = 12, NAME_SIZE = 1004 };

static const uint64_t GOLDEN = 0x9e3779b97f4a7c15;

// Threads share entries with no lock, and all is relaxed: `seal` is a hash of the code object, its
// era and `content`, so a half-written entry is a miss. Whatever hands a code object to a thread
// also orders the start of its era before that.
static struct entry {
    _Atomic uint64_t content; // the offset above the frame
    _Atomic uint64_t seal;
} cache[1 << CACHE_BITS];

static _Atomic uint64_t eras[1 << ERA_BITS];
static destructor free_code;

// Sequentially consistent: either a reader sees that it is closed, or the closer sees the reader.
static _Atomic bool is_open;
static _Atomic uint32_t readers;

// Python's own thread-local is not for use inside malloc: the loader may allocate to reach it.
static THREAD_LOCAL PyThreadState *held_state;

// From 3.13 on, telling who runs a state means walking its frames, which may be another thread's.
// Relaxed: it is set at a borrower's first allocation, and guards no data.
static _Atomic bool are_states_lent;

static _Atomic uint64_t *era_of(const void *code)
{
    return &eras[(uintptr_t)code * GOLDEN >> (64 - ERA_BITS)];
}

static void on_code_freed(PyObject *code)
{
    atomic_fetch_add_explicit(era_of(code), GOLDEN, memory_order_relaxed);
    free_code(code);
}

static char *put_character(char *next, Py_UCS4 character)
{
    // Python spells the bytes of a file name that are not UTF-8 with these surrogates.
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *next++ = (char)character;
        return next;
    }

    int rest = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *next++ = (char)(0xff80 >> rest | character >> 6 * rest);
    while (rest-- > 0)
        *next++ = (char)(0x80 | (character >> 6 * rest & 0x3f));
    return next;
}

// PyUnicode_AsUTF8() would allocate.
static const char *encode(PyObject *text, char buffer[NAME_SIZE])
{
    char *next = buffer;

    if (PyUnicode_IS_COMPACT_ASCII(text))
        return PyUnicode_DATA(text);
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text) && next < buffer + NAME_SIZE - 4; i++)
        next = put_character(next, PyUnicode_READ_CHAR(text, i));
    *next = '\0';
    return buffer;
}

static __attribute__((noinline)) heaptap_frame name_slowly(struct place place)
{
    char function[NAME_SIZE];
    char file[NAME_SIZE];
    int line = place_line(place);

    return heaptap_frame_named(encode(code_name(place.code), function),
                               encode(place.code->co_filename, file), line < 0 ? 0 : line);
}

static inline heaptap_frame name(struct place place)
{
    uint64_t offset = (uint32_t)place.offset;
    uint64_t owner =
        (uintptr_t)place.code ^ atomic_load_explicit(era_of(place.code), memory_order_relaxed);
    struct entry *entry = &cache[((uintptr_t)place.code + offset) * GOLDEN >> (64 - CACHE_BITS)];
    uint64_t content = atomic_load_explicit(&entry->content, memory_order_relaxed);

    if (likely(content >> 32 == offset &&
               atomic_load_explicit(&entry->seal, memory_order_relaxed) ==
                   owner + content * GOLDEN))
        return (heaptap_frame)content;

    heaptap_frame frame = name_slowly(place);
    if (frame) {
        content = offset << 32 | frame;
        atomic_store_explicit(&entry->content, content, memory_order_relaxed);
        atomic_store_explicit(&entry->seal, owner + content * GOLDEN, memory_order_relaxed);
    }
    return frame;
}

void provider_hold_gil(bool holds)
{
    held_state = holds ? PyThreadState_GetUnchecked() : NULL;
    if (PYTHON_FROM(13) && held_state && held_state != PyGILState_GetThisThreadState() &&
        !Py_IsFinalizing())
        atomic_store_explicit(&are_states_lent, true, memory_order_relaxed);
}

// A thread's descriptor lies just above its stack, except for the main thread, whose stack is last.
static bool is_on_this_stack(const void *address)
{
    uintptr_t low = (uintptr_t)__builtin_frame_address(0);
    uintptr_t high = (uintptr_t)pthread_self();

    return (uintptr_t)address > low && ((uintptr_t)address < high || high < low);
}

// Python remembers the state that was made for this thread, but a host may have another thread run
// it, or delete it.
static PyThreadState *own_state(void)
{
    PyThreadState *thread = held_state;

    if (!thread && !atomic_load_explicit(&are_states_lent, memory_order_relaxed)) {
        thread = PyGILState_GetThisThreadState();
        if (PYTHON_FROM(13) && thread && thread->thread_id != (unsigned long)pthread_self())
            return NULL;
    }
    return thread && is_on_this_stack(innermost_loop(thread)) ? thread : NULL;
}

PyThreadState *provider_begin_reading(void)
{
    readers++;
    return is_open && !Py_IsFinalizing() ? own_state() : NULL;
}

void provider_end_reading(void)
{
    readers--;
}

static uint32_t provide(struct heaptap_provided_frame *frames, uint32_t most)
{
    PyThreadState *thread = provider_begin_reading();
    struct cursor cursor = thread ? cursor_start(thread) : (struct cursor){0};
    uint32_t count = 0;

    for (struct place place; count < most; count++) {
        frames[count].marker = cursor_marker(&cursor);
        if (!cursor_next(&cursor, &place))
            break;
        frames[count].frame = name(place);
    }
    provider_end_reading();
    return count;
}

uint32_t provider_take(heaptap_frame *frames, uint32_t most, bool holds_gil)
{
    PyThreadState *thread = holds_gil ? PyThreadState_GetUnchecked() : provider_begin_reading();
    struct cursor cursor = thread ? cursor_start(thread) : (struct cursor){0};
    uint32_t depth = 0;

    for (struct place place; cursor_next(&cursor, &place); depth++)
        if (depth < most)
            frames[depth] = name(place);
    if (!holds_gil)
        provider_end_reading();
    return depth;
}

static void forget_other_threads(void)
{
    readers = 0;
}

void provider_start(void)
{
    free_code = PyCode_Type.tp_dealloc;
    __atomic_store_n(&PyCode_Type.tp_dealloc, on_code_freed, __ATOMIC_RELEASE);
    pthread_atfork(NULL, NULL, forget_other_threads);
    heaptap_set_frame_provider(provide);
}

// Copies from every release hook that slot, and export this function.
bool provider_is_replaced(void)
{
    destructor first = __atomic_load_n(&PyCode_Type.tp_dealloc, __ATOMIC_RELAXED);
    struct loaded_module module;

    if (likely(first == on_code_freed) || !module_find(first, &module))
        return false;
    struct library library = library_of(module.map);
    return library_find(&library, "heaptap_report");
}

void provider_open(void)
{
    is_open = true;
}

void provider_close(void)
{
    static _Atomic bool has_given_up; // a reader that has jumped out never ends

    is_open = false;
    if (readers == 0 || has_given_up)
        return;

    uint64_t deadline = clock_now() + MILLISECONDS(2000);
    while (readers > 0 && !has_given_up) {
        sched_yield();
        has_given_up = clock_now() > deadline;
    }
}
