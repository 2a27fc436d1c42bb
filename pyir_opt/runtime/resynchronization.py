"""Compares two versions of a large model tensor by tensor, after a pass that changes rounding.

Outputs alone say too little there. Rounding errors grow from layer to layer, while the effect of
one wrong weight fades, and at the outputs the two look alike. So the new version is run in step
with a recording of the old one. Whenever it computes a tensor that agrees with a recorded one, its
*counterpart*, it goes on with the recorded one. No error then adds up over more than a few ops.

Counterparts are found by their elements, in any order of axes, so the pass need not say what became
of what. Many tensors have none, such as a convolution that a batch norm was folded into. That is no
fault: if it is wrong, then so are the tensors after it.

A fault either reaches the outputs, or fades on its way there. As it fades it leaves a *near miss*:
a tensor most of whose elements agree with a recorded one, while some are out of tolerance. A near
miss may be innocent, so it is held against the pass only if all of these hold:

1. No other new tensor agrees with that recorded one. It may be the same scores before a mask.
2. Rounding does not explain it. Each version is run with every tensor jittered by about its
   rounding error, which shows how far rounding can move this one.
3. The recorded tensor belongs there: with it in that place, the later tensors agree better.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import FloatType, Memo, Value
from pyir_opt.runtime.compare import Tolerance, first_difference, tolerance_for, usual_size, widened
from pyir_opt.runtime.outcome import Outcome, with_line
from pyir_opt.runtime.recording import Adjust, Recording, sample

_SAMPLES = 128
_LEAST_DISTINCT = 8
"""A tensor with fewer different numbers, such as a mask, could agree with another by chance."""
_MOST_ORDERS = 24
"""So many orders of a tensor's axes are tried, which is all those of four axes."""
_ROUNDING = 1 / 8
"""The share of the tolerance that rounding takes, on average, in a tensor that agrees."""
_MOST_OFF = 4
"""Where terms cancel, rounding may put an element off by this many tolerances."""
_LEAST_JITTER = 2.0**-21
"""A few units in the last place of an f32."""
_JITTER_MARGIN = 4
_MOST_SUSPECTS = 8
"""Each takes two more runs."""
_FAR_OFF = 1e6
"""The error of a NaN or an infinity that should not be one."""
_PIECE_ELEMENTS = 1 << 15


Run = Callable[[Adjust], Outcome]
"""Runs one version of the function, and adjusts its tensors."""


class _Tensor(NamedTuple):
    value: Value
    array: Array


class _Match(NamedTuple):
    """A new tensor, compared with the recorded one that is closest to it."""

    old: _Tensor
    expected: Array
    """The recorded elements, in the shape and the type of the new tensor."""
    actual: Array
    tolerance: Tolerance
    mean: float
    """The root mean square of the errors, in units of each element's tolerance."""
    worst: float

    @property
    def agrees(self) -> bool:
        """Whether the run goes on with the recorded tensor. A few elements may still be off."""
        return self.mean <= _ROUNDING and self.worst <= _MOST_OFF

    def on_old_side(self) -> _Match:
        """The match as the old version sees it, which computes the recorded tensor itself."""
        return self._replace(expected=self.old.array, actual=self.old.array)


class Resynchronization:
    """The run of a new version in step with the `old` recording.

    `run_old` runs the recorded version, and `run` the new one. `errors` is as in `compare`.
    """

    def __init__(
        self, old: Recording, run_old: Run, run: Run, errors: Mapping[Value, float]
    ) -> None:
        self._run_old, self._run, self._errors = run_old, run, errors
        self._recorded = {id(array): _Tensor(value, array) for value, array in old.values.items()}
        self._by_size: dict[int, list[_Tensor]] = defaultdict(list)
        for tensor in self._recorded.values():
            if _is_distinctive(*tensor):
                self._by_size[tensor.array.size].append(tensor)
        self._candidates = Memo(self._candidates_of_size)
        self._matches: dict[Value, _Match] = {}
        self.outcome = run(self._follow)

    def _follow(self, value: Value, array: Array) -> Array:
        match = self._closest(value, array) if _is_distinctive(value, array) else None
        if match is None:
            return array
        self._matches.setdefault(value, match)  # Of a function's calls, the first one counts.
        return match.expected if match.agrees else array

    def _closest(self, value: Value, array: Array) -> _Match | None:
        """Returns the closest recorded tensor, if most of a sample of its elements agree."""
        ours = widened(sample(array, _SAMPLES))
        size, error = usual_size([ours]), self._errors.get(value, 0)
        if same := self._recorded.get(id(array)):
            return _Match(same, array, array, tolerance_for(size, error), 0, 0)
        views, samples = self._candidates[array.size]
        if not views:
            return None
        closest = np.minimum(_errors(samples, ours, Tolerance(1, size)), 1).mean(axis=1).argmin()
        (old, view), theirs = views[closest], samples[closest]
        tolerance = tolerance_for(size, max(error, self._errors.get(old.value, 0)))
        telling = (ours != 0) | (theirs != 0)  # Any two sparse tensors share most of their zeros.
        if np.median(_errors(theirs, ours, tolerance)[telling]) > 1:
            return None
        expected = np.ascontiguousarray(view, array.dtype).reshape(array.shape)
        return _Match(old, expected, array, tolerance, *_mean_and_worst(expected, array, tolerance))

    def _candidates_of_size(self, size: int) -> tuple[list[tuple[_Tensor, Array]], Array]:
        """The recorded tensors of this size in each order of their axes, and a sample of each."""
        views = [(old, view) for old in self._by_size[size] for view in _orders(old.array)]
        return views, np.array([widened(sample(view, _SAMPLES)) for _, view in views])

    def fault(self) -> str | None:
        """Describes the first near miss that is held against the pass, if there is one."""
        matches = self._matches
        taken = {match.old.value for match in matches.values() if match.worst <= 1}
        suspects = [x for x, one in matches.items() if one.worst > 1 and one.old.value not in taken]
        unexplained = self._beyond_rounding(suspects) if suspects else []
        value = next(filter(self._belongs, unexplained[:_MOST_SUSPECTS]), None)
        if value is None:
            return None
        match, op = matches[value], value.op
        assert op
        label = with_line(f"the result of '{op.name}'", op.origin)
        return first_difference(label, match.expected, match.actual, match.tolerance)

    def _beyond_rounding(self, suspects: list[Value]) -> list[Value]:
        """Returns the suspects that are off by far more than jitter moves either version."""
        new = self._matches
        old = {match.old.value: match.on_old_side() for match in new.values() if match.agrees}
        old |= {new[x].old.value: new[x].on_old_side() for x in suspects}
        moved = self._jitter(self._run, new)
        suspects = [x for x in suspects if new[x].worst > _JITTER_MARGIN * moved.get(x, 0)]
        moved = self._jitter(self._run_old, old) if suspects else {}
        return [
            x for x in suspects if new[x].worst > _JITTER_MARGIN * moved.get(new[x].old.value, 0)
        ]

    def _jitter(self, run: Run, matches: Mapping[Value, _Match]) -> dict[Value, float]:
        """Runs a version with every tensor jittered. Returns how far each near miss has moved."""
        random, moved = np.random.default_rng(0), dict[Value, float]()

        def jitter(value: Value, array: Array, match: _Match | None) -> Array:
            if not _is_distinctive(value, array):
                return array
            if match and match.worst > 1:
                moved[value] = _mean_and_worst(match.actual, array, match.tolerance)[1]
            error = max(_ROUNDING * self._errors.get(value, 0), _LEAST_JITTER)
            size = Tolerance(error, 0)
            if match and match.agrees:  # Going on with the recorded tensor is an error of its own.
                array, (rtol, atol) = match.expected, match.tolerance
                size = Tolerance(max(error, match.mean * rtol), match.mean * atol)
            noise = 2 * random.random(array.shape, np.float32) - 1
            reach = size.atol + size.rtol * np.nan_to_num(np.abs(array).astype(np.float32))
            return np.asarray(array + noise * reach, array.dtype)

        _run_with_matches(run, matches, jitter)
        return moved

    def _belongs(self, suspect: Value) -> bool:
        """Whether the later tensors agree better with the recorded one in the suspect's place."""
        match = self._matches[suspect]
        return self._error_with(suspect, match.expected) < self._error_with(suspect, match.actual)

    def _error_with(self, suspect: Value, elements: Array) -> float:
        """The total error of all the other tensors, if the suspect has these elements."""
        errors = []

        def measure(value: Value, array: Array, match: _Match | None) -> Array:
            if match is None:
                return array
            if value is suspect:
                return elements
            errors.append(_mean_and_worst(match.expected, array, match.tolerance)[0])
            return match.expected if match.agrees else array

        _run_with_matches(self._run, self._matches, measure)
        return sum(errors)


def _run_with_matches(
    run: Run,
    matches: Mapping[Value, _Match],
    adjust: Callable[[Value, Array, _Match | None], Array],
) -> None:
    """Runs a version again, and tells `adjust` how each tensor matched in the first run."""
    pending = dict(matches)

    def adjust_by_match(value: Value, array: Array) -> Array:
        match = pending.pop(value, None)
        fits = match and match.actual.shape == array.shape
        return adjust(value, array, match if fits else None)

    run(adjust_by_match)


def _is_distinctive(value: Value, array: Array) -> bool:
    if not isinstance(value.type.element, FloatType):
        return False
    return len(set(widened(sample(array, _SAMPLES)).tolist())) >= _LEAST_DISTINCT


def _orders(array: Array) -> Iterator[Array]:
    array = array.squeeze()
    return map(array.transpose, islice(permutations(range(array.ndim)), _MOST_ORDERS))


def _errors(expected: Array, actual: Array, tolerance: Tolerance) -> Array:
    """How far off each element is, in units of its tolerance."""
    with np.errstate(all="ignore"):
        errors = np.abs(actual - expected) / (tolerance.atol + tolerance.rtol * np.abs(expected))
    is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_same, 0, np.fmin(errors, _FAR_OFF))


def _mean_and_worst(expected: Array, actual: Array, tolerance: Tolerance) -> tuple[float, float]:
    if expected is actual:
        return 0, 0
    old, new, squares, worst = expected.reshape(-1), actual.reshape(-1), 0.0, 0.0
    for start in range(0, old.size, _PIECE_ELEMENTS):
        piece = slice(start, start + _PIECE_ELEMENTS)
        errors = _errors(widened(old[piece]), widened(new[piece]), tolerance)
        squares, worst = squares + float(errors @ errors), max(worst, float(errors.max()))
    return math.sqrt(squares / old.size), worst
