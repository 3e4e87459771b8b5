// The formats that other programs read. Each writer is a format_writer; see report/formats.h.
#pragma once

#include "daemon/analysis/select/display_frames.h"
#include "daemon/analysis/verdicts/notices.h"
#include "daemon/base/json.h"

int folded_write(FILE *stream, const struct selection *selection);
int json_write(FILE *stream, const struct selection *selection);
int perfetto_write(FILE *stream, const struct selection *selection);

// The parts of the JSON export that a check's verdict has too. The first frees the notices.
void export_notices(struct json_writer *json, notice_list notices);
void export_frame(struct json_writer *json, const struct frames *frames, uint32_t frame);
