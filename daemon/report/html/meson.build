daemon_sources += files(
  'account.c',
  'account_choice.c',
  'answers.c',
  'diff.c',
  'diff_answers.c',
  'diff_sites.c',
  'document.c',
  'draft.c',
  'html.c',
  'leaks.c',
  'sites.c',
  'views.c',
)

subdir('viewer')
