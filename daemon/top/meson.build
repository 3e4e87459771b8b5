daemon_sources += files(
  'keys.c',
  'layout.c',
  'plain.c',
  'resident_table.c',
  'screen.c',
  'stop.c',
  'view.c',
)
daemon_deps += dependency('ncursesw')
