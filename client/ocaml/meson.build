# The compilers on the PATH make code for this machine, so a cross build has to ask for them.
wants_ocaml = get_option('ocaml').disable_auto_if(meson.is_cross_build())
ocamlc = find_program('ocamlc', required: wants_ocaml)
ocamlopt = find_program('ocamlopt', required: wants_ocaml)
if not ocamlc.found() or not ocamlopt.found()
  subdir_done()
endif

ocaml_version = run_command(ocamlc, '-version', check: true).stdout().strip()
if ocaml_version.version_compare('< 4.12') or (
    ocaml_version.version_compare('>= 5') and ocaml_version.version_compare('< 5.3'))
  refusal = 'OCaml @0@ lacks the Gc.Memprof that the package heaptap needs'.format(ocaml_version)
  refusal += '; use 4.12 to 4.14, or 5.3 or later'
  if get_option('ocaml').enabled()
    error(refusal)
  endif
  message(refusal)
  subdir_done()
endif

package_folder = 'lib/ocaml/heaptap'
ocaml_headers = run_command(ocamlc, '-where', check: true).stdout().strip()
ocaml_flags = ['-g', '-w', '+a', '-alert', '-unstable', '-I', meson.current_build_dir()]
if get_option('werror')
  ocaml_flags += ['-warn-error', '+a']
endif

# It holds a core of its own, so that programs need no library at run time.
static_library('heaptap_stubs', 'stubs.c', sealed_object,
  c_args: ['-isystem', ocaml_headers],
  include_directories: public_include,
  override_options: ['b_lto=false'],
  pic: true,
  install: true, install_dir: package_folder, install_tag: 'ocaml',
)
stubs_flags = ['-cclib', '-lheaptap_stubs']

in_package = {'install': true, 'install_dir': package_folder, 'install_tag': 'ocaml'}
ocaml_interface = custom_target('ocaml-interface',
  input: 'heaptap.mli',
  output: ['heaptap.cmi', 'heaptap.cmti'],
  command: [ocamlc, ocaml_flags, '-bin-annot', '-c', '-o', '@OUTPUT0@', '@INPUT@'],
  kwargs: in_package,
)

native_module = custom_target('ocaml-native-module',
  input: 'heaptap.ml',
  output: 'heaptap.cmx',
  command: [ocamlopt, ocaml_flags, '-c', '-o', '@OUTPUT@', '@INPUT@'],
  depends: ocaml_interface,
  kwargs: in_package,
)
custom_target('ocaml-native-library',
  input: native_module,
  output: ['heaptap.cmxa', 'heaptap.a'],
  command: [ocamlopt, '-a', stubs_flags, '-o', '@OUTPUT0@', '@INPUT@'],
  kwargs: in_package,
)

bytecode_module = custom_target('ocaml-bytecode-module',
  input: 'heaptap.ml',
  output: 'heaptap.cmo',
  command: [ocamlc, ocaml_flags, '-c', '-o', '@OUTPUT@', '@INPUT@'],
  depends: ocaml_interface,
)
custom_target('ocaml-bytecode-library',
  input: bytecode_module,
  output: 'heaptap.cma',
  command: [ocamlc, '-a', '-g', '-custom', stubs_flags, '-o', '@OUTPUT@', '@INPUT@'],
  kwargs: in_package,
)

configure_file(
  input: 'META.in',
  output: 'META',
  configuration: {'version': meson.project_version()},
  kwargs: in_package,
)
install_data('heaptap.mli', install_dir: package_folder, install_tag: 'ocaml')
