daemon_sources += files(
  'answers.c',
  'diff.c',
  'document.c',
  'html.c',
  'sites.c',
  'stacks.c',
)

subdir('viewer')
