"""Run with NVIDIA's bindings importable. Prints how many of the stand-in's names it checked, or the first mismatch."""

import enum
import importlib
import inspect
import re
import sys

import numpy as np
import tensorrt as stand_in

from edgecap_runtime.model.backends.tensorrt.gpu import _make_logger

real = importlib.import_module(sys.argv[1])
NOT_TENSORRTS = {"driver", "enum", "has_fault", "history", "np", "open_session", "os", "require", "signal", "time"}


def public(thing):
    return [name for name in vars(thing) if not name.startswith("_") or name == "__init__"]


def overloads(function, name):
    """For each signature in a pybind11 docstring: its parameters' names, and how many have no default."""
    for arguments in re.findall(rf"^(?:\d+\. )?{name}\((self.*)\) ->", function.__doc__, re.MULTILINE):
        parameters = re.split(r", (?=\w+: )", arguments)
        yield [each.partition(":")[0] for each in parameters], sum(" = " not in each for each in parameters)


checked = 0
for name in set(public(stand_in)) - NOT_TENSORRTS:
    ours, theirs = getattr(stand_in, name), getattr(real, name)
    if inspect.isclass(ours):
        for member in ours.__members__ if issubclass(ours, enum.Enum) else public(ours):
            our_member, their_member = getattr(ours, member), getattr(theirs, member)
            checked += 1
            if inspect.isfunction(our_member):
                names = list(inspect.signature(our_member).parameters)
                signatures = list(overloads(their_member, member))
                fits = any(found[: len(names)] == names and needed <= len(names) for found, needed in signatures)
                assert fits, (name, member, names, signatures)

assert real.__version__.startswith(stand_in.__version__)
assert int(real.NetworkDefinitionCreationFlag.STRONGLY_TYPED) == stand_in.NetworkDefinitionCreationFlag.STRONGLY_TYPED
for dtype in stand_in.DataType:
    assert np.dtype(real.nptype(getattr(real.DataType, dtype.name))) == stand_in.nptype(dtype)
assert tuple(real.Dims([8, 512])) == (8, 512)
said = []
logger = _make_logger(real, said)
for severity in stand_in.ILogger.Severity:
    logger.log(getattr(real.ILogger.Severity, severity.name), severity.name)
assert said == ["INTERNAL_ERROR", "ERROR", "WARNING"]
print(checked)
