common_sources = files('call_forms.c', 'kernel.c', 'presence.c', 'record.c', 'seccomp.c', 'text.c')

# Of the client, only the shim has these.
hook_sources = files('detour.c', 'hook.c', 'instruction.c', 'prologue.c', 'survey.c')
