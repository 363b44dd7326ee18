"""The processes that `accelerate launch` started, or the only one.

The first process does all the writing, so several machines need no shared disk for the output.
"""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object, reduce
from torch.nn import Parameter

from chartground.files.errors import InputError
from chartground.files.progress import log
from chartground.models.local.devices import choose_device

Value = TypeVar("Value")


class Processes:
    def __init__(self, device: str) -> None:
        self._state = PartialState(cpu=choose_device(device).type == "cpu")
        self.count: int = self._state.num_processes
        self.is_first: bool = self._state.is_main_process
        if not self.is_first:
            log.setLevel(logging.ERROR)

    def share(self, work: Sequence[Value]) -> Sequence[Value]:
        """This process's part of the work. It may be empty."""
        return work[self._state.process_index :: self.count]

    def gather(self, values: list[Value]) -> list[Value]:
        gathered: list[Value] = gather_object(values)
        return gathered

    def from_first(self, work: Callable[[], Value]) -> Value:
        """Do the work in the first process. All get its result, or its InputError."""
        outcome: list[Value | InputError | None] = [None]
        if self.is_first:
            try:
                outcome[0] = work()
            except InputError as error:
                outcome[0] = error
        result: Value | InputError = broadcast_object_list(outcome)[0]
        if isinstance(result, InputError):
            raise result
        return result

    def sum_gradients(self, parameters: Sequence[Parameter]) -> None:
        """One exchange a step. Unlike DDP's, it allows each process any number of passes."""
        gradients = []
        for parameter in parameters:
            # An unused parameter gets zeros with one process too, or Adam would treat it apart.
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        if self.count == 1:
            return
        total = reduce(torch.cat([gradient.flatten() for gradient in gradients]), "sum")
        parts = total.split([gradient.numel() for gradient in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view_as(gradient))
