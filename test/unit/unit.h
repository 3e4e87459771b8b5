// What each unit test program provides to main.c.
#pragma once

#include <check.h>

// A simulation needs many runs for its rates, which the plain build checks. Under sanitizers, which
// make each run slow, a few pass through the same code.
#if defined __has_feature
#if __has_feature(address_sanitizer)
#define CHECKS_RATES 0
#endif
#endif
#ifndef CHECKS_RATES
#define CHECKS_RATES 1
#endif
#define SIMULATED(runs) (CHECKS_RATES ? (runs) : (runs) / 20)
#define assert_rate(condition) ck_assert(!CHECKS_RATES || (condition))

void add_tests(TCase *tests);
