# Copies of the malloc shim for tests, each with some of its calls led through a file here.
foreach name, wrapped : {
  'oracle': '--wrap=stack_capture,--wrap=stack_capture_plain',
  'plain': '--wrap=stack_capture',
  'starved': '--wrap=syscall',
}
  shared_module(name, name + '.c',
    name_prefix: '',
    objects: malloc_shim.extract_all_objects(recursive: false),
    dependencies: client_internals,
    gnu_symbol_visibility: 'hidden',
    link_whole: core_library,
    link_args: client_link_args + ['-Wl,-z,initfirst', '-Wl,' + wrapped],
    override_options: ['b_lto=false'],
  )
endforeach
