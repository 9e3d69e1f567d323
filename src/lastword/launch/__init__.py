"""`lastword run`: starts a command with its generations guarded, and sums them up at its end.

Python processes guard themselves: `boot/sitecustomize.py` calls `hook`. Any other program is sent
through a private gateway. This file stays empty, since every such Python process imports it.
"""
