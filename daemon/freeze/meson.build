daemon_sources += files(
  'copy.c',
  'freeze.c',
  'registers.c',
  'room.c',
  'saved.c',
  'smaps.c',
  'threads.c',
)
if host_machine.cpu_family() == 'x86_64'
  daemon_sources += files('borrowed.c', 'fork_stub.S')
endif
