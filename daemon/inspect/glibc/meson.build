daemon_sources += files(
  'arenas.c',
  'caches.c',
  'chunks.c',
  'heaps.c',
  'mapped_chunks.c',
  'walk.c',
  'window.c',
)
