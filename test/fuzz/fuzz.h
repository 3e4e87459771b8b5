// What the fuzz targets share. Each NAME_fuzz.c defines the entry point below, and is linked with
// libFuzzer (`./dev fuzz`) or with replay.c, which runs it on corpus/NAME as a unit test.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "daemon/profile/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// Aborts unless the condition holds, whether or not assert() is compiled in.
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, "it is false"))
_Noreturn void fuzz_fail(const char *what, const char *why);

// Writes the text report, and one other format. `choice` picks that and the query.
void fuzz_report(const struct profile *profile, size_t choice);

// Opens the bytes as `heaptap report` would, and reports on them if they are a profile.
void fuzz_load(const uint8_t *bytes, size_t size);
