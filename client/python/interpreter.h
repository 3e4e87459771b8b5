// All that differs between versions of CPython: how to step through a thread's frames, and where
// an object's block starts. Nothing here allocates or needs the GIL, since the frames that a thread
// runs change only when it runs Python.
#pragma once

#define Py_BUILD_CORE_MODULE
#include <Python.h>
#include <stdbool.h>

#define PYTHON_FROM(minor) (PY_MINOR_VERSION >= (minor))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#if PYTHON_FROM(14)
#include <internal/pycore_interpframe.h>
#elif PYTHON_FROM(11)
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#if !PYTHON_FROM(13)
#define Py_IsFinalizing _Py_IsFinalizing
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

// An instruction that is being run.
struct place {
    PyCodeObject *code;
    int offset; // in bytes
};

// cursor_next() gives a thread's places, innermost first, and returns false after the last.
// Before each, cursor_marker() gives an address in the C frame of the eval loop that runs it.
#if PYTHON_FROM(12)

#if PYTHON_FROM(14)
#define ENTRY_OWNER FRAME_OWNED_BY_INTERPRETER
#else
#define ENTRY_OWNER FRAME_OWNED_BY_CSTACK
#endif

struct cursor {
    _PyInterpreterFrame *frame;
    _PyInterpreterFrame *entry; // the next that an eval loop keeps on the C stack, once it is known
};

static inline void cursor_settle(struct cursor *cursor)
{
    for (; cursor->frame && _PyFrame_IsIncomplete(cursor->frame);
         cursor->frame = cursor->frame->previous)
        if (cursor->frame == cursor->entry)
            cursor->entry = NULL;
}

static inline struct cursor cursor_start(PyThreadState *thread)
{
#if PYTHON_FROM(13)
    struct cursor cursor = {thread->current_frame};
#else
    struct cursor cursor = {thread->cframe->current_frame};
#endif
    cursor_settle(&cursor);
    return cursor;
}

static inline const void *cursor_marker(struct cursor *cursor)
{
    if (!cursor->entry)
        cursor->entry = cursor->frame;
    while (cursor->entry && cursor->entry->owner < ENTRY_OWNER)
        cursor->entry = cursor->entry->previous;
    return cursor->entry;
}

#elif PYTHON_FROM(11)

struct cursor {
    _PyInterpreterFrame *frame;
    _PyCFrame *loop;
};

static inline void cursor_settle(struct cursor *cursor)
{
    for (; cursor->frame; cursor->frame = cursor->frame->previous) {
        if (cursor->loop->previous && cursor->loop->previous->current_frame == cursor->frame)
            cursor->loop = cursor->loop->previous;
        if (!_PyFrame_IsIncomplete(cursor->frame))
            break;
    }
}

static inline struct cursor cursor_start(PyThreadState *thread)
{
    struct cursor cursor = {thread->cframe->current_frame, thread->cframe};

    cursor_settle(&cursor);
    return cursor;
}

#else

struct cursor {
    PyFrameObject *frame;
    CFrame *loop;
    CFrame *root; // whose link is never initialised
};

static inline struct cursor cursor_start(PyThreadState *thread)
{
    return (struct cursor){thread->frame, thread->cframe, &thread->root_cframe};
}

#endif

#if !PYTHON_FROM(12)
static inline const void *cursor_marker(const struct cursor *cursor)
{
    return cursor->loop;
}
#endif

// An address in the C frame of the state's innermost eval loop. Before 3.13 it follows no pointer.
static inline const void *innermost_loop(PyThreadState *thread)
{
#if PYTHON_FROM(13)
    return cursor_marker(&(struct cursor){thread->current_frame});
#else
    return thread->cframe;
#endif
}

static inline bool cursor_next(struct cursor *cursor, struct place *place)
{
    enum { INSTRUCTION_SIZE = 2 };

    if (!cursor->frame)
        return false;
#if PYTHON_FROM(13)
    place->code = _PyFrame_GetCode(cursor->frame);
#else
    place->code = cursor->frame->f_code;
#endif
#if PYTHON_FROM(11)
    place->offset = _PyInterpreterFrame_LASTI(cursor->frame) * INSTRUCTION_SIZE;
    cursor->frame = cursor->frame->previous;
    cursor_settle(cursor);
#else
    place->offset = cursor->frame->f_lasti * INSTRUCTION_SIZE;
    cursor->frame = cursor->frame->f_back;
    // There may be more frames than loops: throw() links in the generators that it passes through.
    if (cursor->loop != cursor->root && cursor->loop->previous)
        cursor->loop = cursor->loop->previous;
#endif
    return true;
}

// From 3.11 on, PyCode_Addr2Line() may use a table that a thread with the GIL is still filling,
// when a debugger or a coverage tool first meets the code. The line table never changes.
static inline int place_line(struct place place)
{
#if PYTHON_FROM(11)
    const uint8_t *table = (const uint8_t *)PyBytes_AS_STRING(place.code->co_linetable);
    PyCodeAddressRange range = {
        .ar_start = -1,
        .ar_line = -1,
        .opaque = {.computed_line = place.code->co_firstlineno,
                   .lo_next = table,
                   .limit = table + PyBytes_GET_SIZE(place.code->co_linetable)},
    };

    return place.offset < 0 ? place.code->co_firstlineno
                            : _PyCode_CheckLineNumber(place.offset, &range);
#else
    return PyCode_Addr2Line(place.code, place.offset);
#endif
}

static inline PyObject *code_name(const PyCodeObject *code)
{
#if PYTHON_FROM(11)
    return code->co_qualname;
#else
    return code->co_name;
#endif
}

// The collector's links, and then an instance's dictionary, are two words each before the object.
static inline uintptr_t object_block(PyObject *object)
{
#if PYTHON_FROM(12)
    const unsigned long managed = Py_TPFLAGS_PREHEADER;
#elif PYTHON_FROM(11)
    const unsigned long managed = Py_TPFLAGS_MANAGED_DICT;
#else
    const unsigned long managed = 0;
#endif
    unsigned long flags = Py_TYPE(object)->tp_flags;
    size_t headers = ((flags & Py_TPFLAGS_HAVE_GC) != 0) + ((flags & managed) != 0);

    return (uintptr_t)object - headers * sizeof(void *[2]);
}
