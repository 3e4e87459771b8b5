memtrack_objects = static_library('memtrack',
  files('../../common/text.c'),
  files('checker.c', 'dump.c', 'named.c', 'setup.c', 'track.c', 'tracker.c'),
  dependencies: client_internals,
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_lto=false'],
  pic: true,
)

memtrack_script = meson.current_source_dir() / 'memtrack.map'
libheaptap_memtrack = shared_library('heaptap-memtrack',
  link_whole: memtrack_objects,
  link_with: libheaptap,
  link_args: client_link_args + ['-Wl,--version-script=' + memtrack_script],
  link_depends: memtrack_script,
  version: '1.0.0',
  install: true,
  install_rpath: '$ORIGIN',
)

# Like libheaptap.a, the static library is one object whose internal names are local.
memtrack_linked = custom_target('memtrack-linked',
  input: memtrack_objects,
  output: 'memtrack-linked.o',
  command: link_into_object,
)
memtrack_sealed = custom_target('memtrack-sealed',
  input: memtrack_linked,
  output: 'heaptap-memtrack.o',
  command: localize_hidden,
)
static_library('heaptap-memtrack', memtrack_sealed, link_language: 'c', install: true)

if builds_shim
  shared_library('heaptap-ucx', 'ucx_originals.c', 'ucx_preload.c',
    dependencies: client_internals,
    gnu_symbol_visibility: 'hidden',
    link_with: [memtrack_objects, loader_library, libheaptap],
    link_args: client_link_args + ('-Wl,--version-script=' + meson.current_source_dir() / 'ucx_preload.map'),
    link_depends: 'ucx_preload.map',
    install: true,
    install_rpath: '$ORIGIN',
  )
endif

install_headers(
  '../include/heaptap/checker.h',
  '../include/heaptap/named.h',
  '../include/heaptap/track.h',
  '../include/heaptap/ucx_memtrack.h',
  subdir: 'heaptap',
)
import('pkgconfig').generate(
  name: 'heaptap-memtrack',
  description: 'Named allocation, tracking by domain and a checker, on heaptap\'s exact heaps',
  libraries: ['-L${libdir}', '-lheaptap-memtrack'],
  requires: 'heaptap',
)

heaptap_memtrack_dep = declare_dependency(link_with: libheaptap_memtrack, dependencies: heaptap_dep)
meson.override_dependency('heaptap-memtrack', heaptap_memtrack_dep)
