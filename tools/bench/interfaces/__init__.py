"""opsel's other interfaces, called from Python in a worker and checked just as the peers are.

A module has `build(library, threads, cache, problem, inputs, outputs)`, which returns a `Call`.
`library` is the build folder, and `cache` the tuned cache's path, or empty.
"""

INTERFACES = ("one_shot", "python")
