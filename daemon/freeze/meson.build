daemon_sources += files(
  'copy.c',
  'freeze.c',
  'registers.c',
  'room.c',
  'saved.c',
  'smaps.c',
  'stubs.c',
  'threads.c',
  'timeouts.c',
  'transfers.c',
)
if host_machine.cpu_family() == 'x86_64'
  daemon_sources += files('borrowed.c', 'fork_stub.S', 'transfer_stub.S')
endif
