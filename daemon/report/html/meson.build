daemon_sources += files(
  'answers.c',
  'diff.c',
  'document.c',
  'draft.c',
  'html.c',
  'sites.c',
)

subdir('viewer')
