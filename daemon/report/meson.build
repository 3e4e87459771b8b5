daemon_sources += files('formats.c')

subdir('text')
subdir('svg')
subdir('html')
subdir('export')
