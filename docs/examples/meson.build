# Without tail calls, every function on the way to an allocation keeps its frame.
executable('toy_server', 'toy_server.c', 'arena.c', 'pool.c',
  c_args: '-fno-optimize-sibling-calls',
  dependencies: heaptap_dep,
)
