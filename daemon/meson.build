# Each folder adds its files to daemon_sources and its libraries to daemon_deps.
daemon_sources = [proto_sources, proto_headers]
daemon_deps = [protobuf_dep, dependency('threads'), cc.find_library('m')]

subdir('base')
subdir('profile')
subdir('symbols')
subdir('report')
subdir('cli')

daemon_library = static_library('daemon', daemon_sources,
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
