# Copies of the malloc shim for tests, each with some of its calls led through a file here.
foreach name, wrapped : {
  'oracle': '--wrap=stack_capture,--wrap=stack_capture_plain,--wrap=stepper_start,'
            + '--wrap=stepper_begin,--wrap=stepper_step,--wrap=stepper_register,'
            + '--wrap=stepper_left_signal_frame',
  'plain': '--wrap=stack_capture',
  'starved': '--wrap=kernel_call_six',
}
  shared_module(name, name + '.c',
    name_prefix: '',
    dependencies: [client_internals,
                   dependency('libunwind-generic').partial_dependency(compile_args: true, includes: true)],
    gnu_symbol_visibility: 'hidden',
    link_whole: shim_library,
    link_args: shim_link_args + ['-lgcc', '-Wl,' + wrapped],
    override_options: ['b_lto=false'],
  )
endforeach
