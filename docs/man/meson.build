# The pages are made by running the tools, which a cross build can do only through a wrapper.
if not meson.can_run_host_binaries()
  message('Leaving out the man pages: the cross file has no exe_wrapper to run the tools with')
  subdir_done()
endif
runner = find_program('exe_wrapper', required: false)

custom_target('man-pages',
  input: ['from_help.py', heaptap, heaptapd],
  output: 'man1',
  command: [find_program('python3'), '@INPUT@', '@OUTPUT@', runner.found() ? runner : []],
  install: true,
  install_dir: get_option('mandir'),
  install_tag: 'man',
)
