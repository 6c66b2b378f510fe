"""Build a network from a function in the user's Python file."""

import linecache
import sys
import traceback
from types import ModuleType

import torch
from torch import nn

from fundusflow.common.errors import UserError
from fundusflow.networks.settings import Network


def build_from_source(network: Network) -> nn.Module:
    """Run the source text that the study was started with, under a fixed seed."""
    stem, _, function_name = network.architecture.rpartition(".")
    file_name, source = f"{stem}.py", network.source or ""
    module = ModuleType("fundusflow_user_network")
    # Dataclasses look up their module, and TorchScript and tracebacks look up its text.
    sys.modules[module.__name__] = module
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            exec(compile(source, file_name, "exec"), vars(module))
            result = getattr(module, function_name)()
    except Exception as error:
        location = file_name
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == file_name:
                location = f"{file_name}, line {frame.lineno}"
        raise UserError(
            f"{location}: {type(error).__name__}: {error}. The file must run alone, and define"
            f" `{function_name}()` without arguments."
        ) from None
    if not isinstance(result, nn.Module):
        raise UserError(
            f"{file_name}: `{function_name}()` must return a torch.nn.Module, not {result!r:.60}."
        )
    return result
