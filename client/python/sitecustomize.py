"""Attaches heaptap at start-up. `--python` puts this folder first on PYTHONPATH.

Interpreters of any age and make run this, so it keeps to what they can all parse.
"""

import os
import sys

folder = os.path.dirname(__file__)
others = [entry for entry in sys.path if entry != folder]

# The copy beside this file comes first, and then one that pip installed for this interpreter.
for path in ([folder], others) if sys.version_info >= (3, 10) else ():
    sys.path[:] = path
    try:
        __import__("heaptap._native")
        break
    except ImportError:
        sys.modules.pop("heaptap", None)

sys.path[:] = others
sys.path_importer_cache.pop(folder, None)

if "heaptap._native" not in sys.modules and sys.stderr:
    sys.stderr.write(
        "heaptap: there is no build for %s (Python %d.%d), so it gets no Python heap or frames; "
        "with CPython 3.10 to 3.14, run 'pip install ./client/python' in heaptap's source\n"
        % (sys.executable, sys.version_info[0], sys.version_info[1])
    )

# The module that this one hides takes its place. If there is none, `site` expects the error.
this_module = sys.modules.pop(__name__)
__import__(__name__)
