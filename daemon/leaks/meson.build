daemon_sources += files(
  'block_map.c',
  'heap.c',
  'kernel_roots.c',
  'marker.c',
  'root_names.c',
  'roots.c',
  'scan.c',
  'search.c',
)
