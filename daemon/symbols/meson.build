daemon_sources += files(
  'debug_search.c',
  'demangle.c',
  'elf_file.c',
  'range_index.c',
  'symbol_table.c',
  'symbolizer.c',
)
daemon_deps += [
  dependency('libdw'),
  dependency('libelf'),
  dependency('zlib'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]
