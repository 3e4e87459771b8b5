// Tags, and frames that are given by name. Each is a record in the journal, found again through a
// hash table that is read with no lock and added to under the unwinder's lock.
#pragma once

#include <heaptap/heaptap.h>

heaptap_tag names_tag(const char *name);
const char *names_tag_text(heaptap_tag tag);

heaptap_frame names_frame(const char *function, const char *file, uint32_t line);
int names_describe_frame(heaptap_frame frame, struct heaptap_frame_info *info);
