# Each folder adds its files to daemon_sources and its libraries to daemon_deps.
daemon_sources = [common_sources, hook_sources, proto_sources, proto_headers]
daemon_deps = [protobuf_dep, dependency('threads'), cc.find_library('m')]

subdir('base')
subdir('profile')
subdir('symbols')
subdir('analysis')
subdir('report')
subdir('check')
subdir('top')
subdir('process')
subdir('inspect')
subdir('attach')
subdir('freeze')
subdir('leaks')
subdir('intake')
subdir('archive')
subdir('server')
subdir('fleet')
subdir('cli')
subdir('systemd')
subdir('packaging')

# The tools find the shim by its place relative to themselves.
bindir_to_libdir = run_command(relative_path,
  get_option('prefix') / get_option('bindir'),
  get_option('prefix') / get_option('libdir'),
  check: true,
).stdout().strip()

daemon_library = static_library('daemon', daemon_sources,
  c_args: '-DHEAPTAP_BINDIR_TO_LIBDIR="@0@"'.format(bindir_to_libdir),
  include_directories: top_include,
  dependencies: daemon_deps,
)
daemon_dep = declare_dependency(
  link_with: daemon_library,
  sources: proto_headers,
  include_directories: top_include,
  dependencies: daemon_deps,
)

heaptap = executable('heaptap', 'cli/main.c', dependencies: daemon_dep, install: true)
executable('signal-witness', 'cli/signal_witness.c',
  include_directories: top_include,
  install: true,
  install_dir: get_option('libdir') / 'heaptap',
)
heaptapd = executable('heaptapd', 'cli/heaptapd.c', fleet_sources,
  dependencies: [daemon_dep, fleet_deps],
  install: true,
)
