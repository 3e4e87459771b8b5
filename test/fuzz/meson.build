# `./dev fuzz` instruments the whole build for libFuzzer. Any other build replays the corpus.
is_fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')

foreach name : ['control', 'heaps', 'pprof', 'recording', 'stream', 'text']
  target = executable(name + '_fuzz', name + '_fuzz.c', 'fuzz.c', is_fuzzing ? [] : 'replay.c',
    name == 'heaps' ? 'heap_image.c' : [],
    link_args: is_fuzzing ? '-fsanitize=fuzzer' : [],
    dependencies: daemon_dep,
  )
  if not is_fuzzing
    test(name + '_corpus', target, args: meson.current_source_dir() / 'corpus' / name / '*',
         suite: 'unit', timeout: 300)
  endif
endforeach
