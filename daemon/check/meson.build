daemon_sources += files(
  'baseline.c',
  'gate.c',
  'measure.c',
  'problems.c',
  'resident.c',
  'suppressions.c',
  'verdict_json.c',
  'verdict_text.c',
)
daemon_deps += dependency('jansson')
