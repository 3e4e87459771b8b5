common_sources = files('presence.c', 'text.c')
