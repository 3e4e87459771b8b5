// A gap that reaches HEAPTAP_COUNTDOWN_MOST is cut there, and its end is then no sample. Gaps have
// no memory, so judging the rest of that block against a fresh gap leaves every chance as it was.
#include "client/session/countdown.h"

#include "client/session/heaps.h"
#include "client/session/sampler.h"
#include "client/session/session.h"
#include "client/stream/channel.h"

// `state` holds the session that the gap was drawn in, its widening, and whether it was cut.
enum { SESSION_SHIFT = 8, WIDENING_SHIFT = 1, WIDENING_MASK = 0x7f, WAS_CUT = 1 };

static void start(struct heaptap_countdown *countdown, struct countdown gap, uint64_t interval,
                  uint64_t number)
{
    bool is_cut = gap.left >= HEAPTAP_COUNTDOWN_MOST;

    countdown->left = is_cut ? HEAPTAP_COUNTDOWN_MOST : (int64_t)gap.left;
    if (interval << gap.widening == 1)
        countdown->left = -1; // so that an empty block ends it too
    countdown->state =
        interval ? number << SESSION_SHIFT | gap.widening << WIDENING_SHIFT | is_cut : 0;
}

struct verdict countdown_judge(struct heaptap_countdown *countdown, uint32_t heap, uint64_t size)
{
    session_refresh_if_stale();

    uint32_t number = this_thread.session;
    uint64_t interval = heaps_interval(heap);
    uint32_t widening = channel_widening();
    bool is_current = number && countdown->state >> SESSION_SHIFT == number;
    uint32_t drawn_with =
        is_current ? countdown->state >> WIDENING_SHIFT & WIDENING_MASK : widening;
    bool is_sampled = interval && !this_thread.suspensions;

    if (!is_current || countdown->state & WAS_CUT) {
        uint64_t overrun = 0 - (uint64_t)countdown->left;
        struct countdown gap = sampler_draw(&this_thread.random, interval, drawn_with);
        is_sampled &= sampler_hits(gap.left, is_current && overrun < size ? overrun : size, 1);
    }

    start(countdown, sampler_draw(&this_thread.random, interval, widening), interval, number);
    return (struct verdict){is_sampled, 0, (uint8_t)drawn_with, number};
}
