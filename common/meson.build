common_sources = files('call_forms.c', 'kernel.c', 'presence.c', 'seccomp.c', 'text.c')
