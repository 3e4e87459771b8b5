project('heaptap', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: [
    'c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'pkgconfig.relocatable=true',
  ] + (
    # A subproject is the library alone, unless its parent asks for more.
    meson.is_subproject() ? ['tools=false', 'memtrack=false', 'ocaml=disabled', 'python=disabled'] : []
  ),
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DHEAPTAP_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-format-nonliteral', '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

# Sources name each other from the top: "common/ring.h", "daemon/base/array.h".
top_include = include_directories('.')

# Installed files find each other by relative paths, so that a prefix can be moved.
relative_path = ['realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to']

# The tools need the shim, so asking a subproject for them asks for it too.
builds_shim = get_option('malloc_shim') == 'true' or (
  get_option('malloc_shim') == 'auto' and (get_option('tools') or not meson.is_subproject()))

subdir('common')
subdir('client')
if get_option('tools')
  subdir('proto')
  subdir('daemon')
endif
if not meson.is_subproject()
  subdir('docs')
  subdir('test')
endif
