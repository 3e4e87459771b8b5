# Without tail calls, every function on the way to an allocation keeps its frame.
executable('toy_server', 'toy_server.c', 'arena.c', 'pool.c',
  c_args: '-fno-optimize-sibling-calls',
  dependencies: heaptap_dep,
)

foreach name : ['collector', 'frame_arena']
  executable(name, name + '.c', c_args: '-fno-optimize-sibling-calls', dependencies: heaptap_dep)
endforeach

foreach name : get_option('memtrack') ? ['checker', 'domains', 'named'] : []
  executable(name, name + '.c', dependencies: heaptap_memtrack_dep)
endforeach

lua = dependency('lua5.4', 'lua-5.4', required: false, include_type: 'system')
if lua.found()
  executable('lua_host', 'lua_host.c', dependencies: [heaptap_dep, lua])
endif
