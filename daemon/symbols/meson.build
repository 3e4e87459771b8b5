daemon_sources += files(
  'debug_search.c',
  'debuginfod.c',
  'demangle.c',
  'dwarf_frames.c',
  'dwarf_image.c',
  'dwarf_split.c',
  'elf_file.c',
  'late_naming.c',
  'range_index.c',
  'section_reader.c',
  'symbol_table.c',
  'symbolizer.c',
  'unit_index.c',
  'unit_set.c',
  'variables.c',
)
daemon_deps += [
  dependency('libdw'),
  dependency('libelf'),
  dependency('zlib'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]
