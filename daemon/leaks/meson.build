daemon_sources += files(
  'block_map.c',
  'heap.c',
  'in_transit.c',
  'kernel_roots.c',
  'marker.c',
  'own_memory.c',
  'root_names.c',
  'roots.c',
  'scan.c',
  'search.c',
  'shortcuts.c',
)
