daemon_sources += files('formats.c')

subdir('shared')
subdir('text')
subdir('svg')
subdir('html')
subdir('export')
