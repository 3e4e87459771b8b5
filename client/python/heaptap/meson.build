foreach name : ['__init__.py', '__main__.py', '_native.pyi', '_recorder.py', 'py.typed', 'pytest.py',
                'tracemalloc.py']
  fs.copyfile(name, install: true, install_dir: python_folder / 'heaptap')
endforeach

foreach suffix, header_arguments : python_builds
  shared_module('_native.' + suffix, python_sources,
    name_prefix: '',
    c_args: header_arguments + '-DNDEBUG',
    dependencies: [client_internals, cc.find_library('m')],
    gnu_symbol_visibility: 'hidden',
    link_with: loader_library,
    link_whole: libheaptap_static,
    link_args: client_link_args,
    install: true,
    install_dir: python_folder / 'heaptap',
  )
endforeach
