// The C half of heaptap.ml, which gives the type of each function.
#include <alloca.h>
#include <pthread.h>
#include <stdatomic.h>

#define CAML_NAME_SPACE
#include <caml/alloc.h>
#include <caml/callback.h>
#include <caml/memory.h>
#include <caml/mlvalues.h>
#include <caml/signals.h>
#include <caml/version.h>
#include <heaptap/heaptap.h>

// Only OCaml calls these, so no header declares them.
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { MINOR, MAJOR, PROMOTED, GENERATIONS };
enum { NORMAL, MARSHALLED, CUSTOM, SOURCES };
enum { OFF = -1, DEPTH_SHIFT = 32 };
enum { USUAL_DEPTH = 512 }; // for when the core cannot say

// The fields of heaptap.ml's records.
enum { CALL_ADDRESS, CALL_FRAMES, CALL_IS_NAMED };
enum { NAMER_CACHE, NAMER_LOOK_UP, NAMER_DEPTH };

static const char *const TAG_NAMES[GENERATIONS][SOURCES] = {
    {"minor", "minor.marshalled", "minor.custom"},
    {"major", "major.marshalled", "major.custom"},
    {"promoted", "promoted.marshalled", "promoted.custom"},
};

static const uint64_t ENDING = UINT64_C(1) << 63;

static pthread_once_t set_up_once = PTHREAD_ONCE_INIT;
static uint32_t heap;
static heaptap_tag tags[GENERATIONS][SOURCES];

static _Atomic bool is_on; // releases what set_up() wrote to wanted_setting()

// These guard no other data, so they are relaxed.
static _Atomic uint64_t session_setting; // the depth above the interval, or 0; may have ENDING
static _Atomic uint64_t samples;
static _Atomic uint64_t domains_spawned;

// ---- Sessions ----------------------------------------------------------------------------------

// Restarting Memprof forgets its blocks, so any that reached this session at the old setting would
// stay live for ever.
static void on_enable(void *data, const AHeapProfileEnableCallbackInfo *info)
{
    uint32_t depth = heaptap_stack_depth();
    uint64_t setting = (uint64_t)(depth ? depth : USUAL_DEPTH) << DEPTH_SHIFT |
                       AHeapProfileEnableCallbackInfo_getSamplingInterval(info);
    uint64_t before = atomic_load_explicit(&session_setting, memory_order_relaxed) & ~ENDING;

    (void)data;
    if (before && before != setting)
        heaptap_free_range(heap, 0, UINT64_MAX);
    atomic_store_explicit(&session_setting, setting, memory_order_relaxed);
}

// A forked child is disabled and at once enabled, and Memprof must run on through that. So an end
// counts only when a sample is refused as well.
static void on_disable(void *data, const AHeapProfileDisableCallbackInfo *info)
{
    (void)data;
    (void)info;
    atomic_fetch_or_explicit(&session_setting, ENDING, memory_order_relaxed);
}

static void note_refusal(void)
{
    uint64_t setting = atomic_load_explicit(&session_setting, memory_order_relaxed);

    if (setting & ENDING)
        atomic_compare_exchange_strong_explicit(&session_setting, &setting, 0, memory_order_relaxed,
                                                memory_order_relaxed);
}

value heaptap_ocaml_wanted_setting(value unit)
{
    (void)unit;
    if (!atomic_load_explicit(&is_on, memory_order_acquire))
        return Val_long(OFF);
    return Val_long(atomic_load_explicit(&session_setting, memory_order_relaxed) & ~ENDING);
}

// ---- Domains -----------------------------------------------------------------------------------

#if OCAML_VERSION_MAJOR >= 5

// The runtime exports these two, but its public headers leave them out.
extern void (*caml_domain_initialize_hook)(void);
value caml_final_register_called_without_value(value finaliser, value block);

static void (*next_domain_hook)(void);
static value follow = Val_unit;

// It is too early to run OCaml code in the new domain, so a finaliser does it later.
static void on_new_domain(void)
{
    atomic_fetch_add_explicit(&domains_spawned, 1, memory_order_relaxed);
    next_domain_hook();

    value garbage = caml_alloc_small(1, 0);
    Field(garbage, 0) = Val_unit;
    caml_final_register_called_without_value(follow, garbage);
}

static void follow_in_new_domains(value function)
{
    static atomic_flag is_hooked = ATOMIC_FLAG_INIT;

    if (atomic_flag_test_and_set_explicit(&is_hooked, memory_order_relaxed))
        return;
    follow = function;
    caml_register_generational_global_root(&follow);
    next_domain_hook = caml_domain_initialize_hook;
    caml_domain_initialize_hook = on_new_domain;
}

#define DOMAIN_FIELD(name) (Caml_state->name)

#else

static void follow_in_new_domains(value function)
{
    (void)function;
}

#define DOMAIN_FIELD(name) 0

#endif

value heaptap_ocaml_domain_slot(value unit)
{
    (void)unit;
    return Val_long(DOMAIN_FIELD(id));
}

value heaptap_ocaml_domain_id(value unit)
{
    (void)unit;
    return Val_long(DOMAIN_FIELD(unique_id));
}

value heaptap_ocaml_domains_spawned(value unit)
{
    (void)unit;
    return Val_long(atomic_load_explicit(&domains_spawned, memory_order_relaxed));
}

// ---- Starting and stopping ---------------------------------------------------------------------

static void set_up(void)
{
    for (int generation = 0; generation < GENERATIONS; generation++)
        for (int source = 0; source < SOURCES; source++)
            tags[generation][source] = heaptap_tag_named(TAG_NAMES[generation][source]);

    AHeapInfo *info = AHeapInfo_create("ocaml");
    AHeapInfo_setEnabledCallback(info, on_enable, NULL);
    AHeapInfo_setDisabledCallback(info, on_disable, NULL);
    heap = AHeapProfile_registerHeap(info);
}

value heaptap_ocaml_switch_on(value follow_function)
{
    pthread_once(&set_up_once, set_up);
    if (!heap)
        return Val_false;

    follow_in_new_domains(follow_function);
    atomic_store_explicit(&is_on, true, memory_order_release);
    return Val_true;
}

value heaptap_ocaml_switch_off(value unit)
{
    atomic_store_explicit(&is_on, false, memory_order_relaxed);
    heaptap_free_range(heap, 0, UINT64_MAX);
    return unit;
}

// ---- Reports -----------------------------------------------------------------------------------

value heaptap_ocaml_frame_named(value function, value file, value line)
{
    return Val_long(
        heaptap_frame_named(String_val(function), String_val(file), (uint32_t)Long_val(line)));
}

// Threads and domains share the cache with no lock: a race only costs another look-up. A look-up
// runs OCaml code, so `namer` points to a root.
static value call_at(const value *namer, value entry)
{
    value cache = Field(*namer, NAMER_CACHE);
    mlsize_t index = (uintnat)entry * 0x9e3779b97f4a7c15 >> 32 & (Wosize_val(cache) - 1);
    value call = Field(cache, index);

    if (Field(call, CALL_ADDRESS) != entry) {
        call = caml_callback(Field(*namer, NAMER_LOOK_UP), entry);
        Store_field(Field(*namer, NAMER_CACHE), index, call);
    }
    return call;
}

static uint32_t name_calls(const value *namer, const value *entries, heaptap_frame *frames,
                           uint32_t most)
{
    mlsize_t calls = Wosize_val(*entries);
    uint32_t count = 0;

    for (mlsize_t i = 0; i < calls && count < most; i++) {
        value call = call_at(namer, Field(*entries, i));
        value inlined = Field(call, CALL_FRAMES);

        // The code that runs each module in turn has no name, and says nothing.
        if (i > 0 && i == calls - 1 && !Bool_val(Field(call, CALL_IS_NAMED)))
            break;
        for (mlsize_t j = 0; j < Wosize_val(inlined) && count < most; j++)
            frames[count++] = (heaptap_frame)Long_val(Field(inlined, j));
    }
    return count;
}

// Blocks move, so an id is a serial number. It also carries the source, for promotion to read.
value heaptap_ocaml_report(value namer, value entries, value generation, value source, value size,
                           value weight)
{
    CAMLparam2(namer, entries);
    uint64_t origin = Long_val(source) < CUSTOM ? (uint64_t)Long_val(source) : CUSTOM;
    uint64_t id = atomic_fetch_add_explicit(&samples, 1, memory_order_relaxed) * SOURCES + origin;
    uint32_t most = (uint32_t)Long_val(Field(namer, NAMER_DEPTH)) + 1;
    heaptap_frame *frames = alloca(most * sizeof *frames);
    struct heaptap_details details = {
        .tag = tags[Long_val(generation)][origin],
        .frame_count = name_calls(&namer, &entries, frames, most),
        .frames = frames,
        .frames_only = true,
        .weight = (uint64_t)Long_val(weight),
    };

    if (heaptap_report(heap, id, (uint64_t)Long_val(size), &details) > 0)
        CAMLreturn(caml_alloc_some(Val_long(id)));
    note_refusal();
    CAMLreturn(Val_none);
}

value heaptap_ocaml_report_bytecode(value *arguments, int count)
{
    (void)count;
    return heaptap_ocaml_report(arguments[0], arguments[1], arguments[2], arguments[3],
                                arguments[4], arguments[5]);
}

value heaptap_ocaml_report_promotion(value block)
{
    uint64_t id = (uint64_t)Long_val(block);

    heaptap_retag(heap, id, tags[PROMOTED][id % SOURCES]);
    return Val_unit;
}

value heaptap_ocaml_report_death(value block)
{
    AHeapProfile_reportFree(heap, (uint64_t)Long_val(block));
    return Val_unit;
}

value heaptap_ocaml_take_snapshot(value name)
{
    return Val_bool(heaptap_snapshot(String_val(name)));
}

value heaptap_ocaml_suspend_thread(value unit)
{
    heaptap_suspend();
    return unit;
}

value heaptap_ocaml_resume_thread(value unit)
{
    heaptap_resume();
    return unit;
}

value heaptap_ocaml_run_postponed_callbacks(value unit)
{
    caml_process_pending_actions();
    return unit;
}
