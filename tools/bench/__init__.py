"""Times opsel beside PyTorch, oneDNN, ONNX Runtime and pyg-lib.

Cases. A family is a list of kinds of problem, each drawn once per data type: from a constant seed
for the list to tune on, and from a fresh one for the list to report.

Peers. Each tries every way it has to express a case: its entry points, with weights packed once and
outputs preallocated, also behind its own conversions to f32 or to another layout. The fastest way
that agrees with a float64 computation, on a sample of the outputs, stands for the peer. Peers are
called from Python, which adds up to a few microseconds a call, so cases are sized to dwarf that.

Timing. Every contender has a process of its own, and idle ones are stopped so that their spinning
threads steal nothing. They take turns in short rounds, and the median counts. The ratio is the best
peer's time over opsel's. The floor is the larger of operations over the peak rate and bytes over
the read bandwidth for that footprint, both measured at the start of the run.

Sweeps. The `wide_` families draw every operator, type, layout and option at any size, to find
cliffs. `--interfaces` adds the one-shot call and Python, and `--picks` shows which algorithms win.

`operators/` has one module per group of operators, with its cases and how each peer expresses them.
"""
