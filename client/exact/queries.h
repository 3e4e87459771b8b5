// Questions about an exact heap, by its index, as <heaptap/heaptap.h> has them.
#pragma once

#include <heaptap/heaptap.h>

typedef bool block_visitor(void *data, const struct heaptap_block *block);
typedef bool tag_visitor(void *data, heaptap_tag tag, const struct heaptap_totals *totals);

int queries_find(uint32_t heap, uint64_t id, struct heaptap_block *block);
int queries_each_block(uint32_t heap, block_visitor *visit, void *data);
int queries_totals(uint32_t heap, heaptap_tag tag, struct heaptap_totals *totals);
int queries_each_tag(uint32_t heap, tag_visitor *visit, void *data);
int queries_reset_peak(uint32_t heap);
uint64_t queries_memory(void);
