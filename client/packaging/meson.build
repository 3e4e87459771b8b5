# For CMake's find_package(). Meson's own module for this would need CMake in order to build.
cmake_folder = get_option('libdir') / 'cmake/heaptap'
cmake_facts = {
  'version': meson.project_version(),
  'pointer_size': cc.sizeof('void *'),
  'includedir': run_command(relative_path,
    get_option('prefix') / cmake_folder,
    get_option('prefix') / get_option('includedir'),
    check: true,
  ).stdout().strip(),
}

foreach name : ['heaptap-config.cmake', 'heaptap-config-version.cmake']
  configure_file(input: name + '.in', output: name,
    configuration: cmake_facts,
    install_dir: cmake_folder,
  )
endforeach
