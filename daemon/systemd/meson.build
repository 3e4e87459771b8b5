systemd_paths = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'libdir': get_option('prefix') / get_option('libdir'),
}

# systemd looks in lib/, whatever the system calls its folder of libraries.
configure_file(input: 'heaptapd.service.in', output: 'heaptapd.service',
  configuration: systemd_paths,
  install_dir: 'lib/systemd/system',
)
configure_file(input: 'heaptap.conf.in', output: 'heaptap.conf',
  configuration: systemd_paths,
  install_dir: get_option('datadir') / 'heaptap/systemd',
)
