"""Batches requests for a model, so that long requests do not delay short ones.

A request's `cost` estimates its work, in units of the largest request that counts as short. Short
and long requests each have a queue, a thread and an instance of the model, because a call to a
model can be neither preempted nor shared between threads. The long thread pauses at its
cancellation points while the short thread is busy.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

from starlette.exceptions import HTTPException

from heedful.cancellation import InferenceCancelled, batch_token_limit, should_cancel
from heedful.errors import HeedfulError
from heedful.server import limits

type PredictBatch[InputT, ResultT] = Callable[[Sequence[InputT]], Sequence[ResultT]]

_MAX_BATCH_SIZE, _MAX_BATCH_COST = 64, 8
# A queue is ordered by arrival time plus this many seconds per unit of cost: cheaper requests
# overtake, but for a bounded time.
_DELAY_PER_COST = 0.2
_MAX_PAUSE_SECONDS = 1.0
# After a batch, its clients are about to send their next requests. Waiting for them, for this
# fraction of the batch's duration at most, keeps them from splitting into several small batches.
_MAX_GATHER_FRACTION, _MAX_GATHER_SECONDS = 0.5, 0.25


@dataclass(eq=False)
class _Job[InputT, ResultT]:
    model_input: InputT
    cost: float
    render_reply: Callable[[ResultT], object]
    priority: float
    # It is never marked as running, so that it can be cancelled until it has a result.
    future: Future[object] = field(default_factory=Future)

    def set_outcome(self, outcome: object) -> None:
        with suppress(InvalidStateError):  # cancelled
            if isinstance(outcome, Exception):
                self.future.set_exception(outcome)
            else:
                self.future.set_result(outcome)


class _BatchClock:
    """Counts the running time of a batch, and pauses it until `may_run` is set.

    Each second of running earns a second of pausing, so that the batch cannot be starved.
    """

    def __init__(self, may_run: threading.Event | None) -> None:
        self.running_seconds = 0.0
        self._may_run, self._pause_budget = may_run, _MAX_PAUSE_SECONDS
        self._resume_time = time.monotonic()

    def yield_processor(self) -> None:
        pause_time = time.monotonic()
        elapsed_seconds = pause_time - self._resume_time
        self.running_seconds += elapsed_seconds
        self._pause_budget = min(self._pause_budget + elapsed_seconds, _MAX_PAUSE_SECONDS)
        if self._may_run:
            self._may_run.wait(max(self._pause_budget, 0))
        self._resume_time = time.monotonic()
        self._pause_budget -= self._resume_time - pause_time


class _Worker[InputT, ResultT]:
    """One thread that runs a model on the jobs that arrived while it was busy."""

    def __init__(
        self,
        predict_batch: PredictBatch[InputT, ResultT],
        max_batch_cost: float,
        may_run: threading.Event | None = None,
    ) -> None:
        self._max_batch_cost = max_batch_cost
        self._predict_batch, self._may_run = predict_batch, may_run
        self.is_idle = threading.Event()
        self.is_idle.set()
        self._executor = ThreadPoolExecutor(1, "heedful-inference")
        self._queue: set[_Job[InputT, ResultT]] = set()
        self._queue_lock = threading.Condition()
        self._expected_job_count, self._gather_deadline = 0, 0.0

    async def run_job(self, job: _Job[InputT, ResultT]) -> object:
        with self._queue_lock:
            if len(self._queue) >= limits.MAX_QUEUE_LENGTH:
                raise HTTPException(503, f"{len(self._queue)} requests are already queued")
            self._queue.add(job)
            if len(self._queue) == self._expected_job_count:
                self._queue_lock.notify()
        self._executor.submit(self._process_next_batch)
        try:
            return await asyncio.wrap_future(job.future)
        finally:
            job.future.cancel()
            with self._queue_lock:
                self._queue.discard(job)

    def _dequeue_batch(self) -> list[_Job[InputT, ResultT]]:
        batch: list[_Job[InputT, ResultT]] = []
        total_cost = 0.0
        with self._queue_lock:
            self._queue_lock.wait_for(
                lambda: not 0 < len(self._queue) < self._expected_job_count,
                self._gather_deadline - time.monotonic(),
            )
            for job in sorted(self._queue, key=lambda job: job.priority)[:_MAX_BATCH_SIZE]:
                total_cost += job.cost
                if batch and total_cost > self._max_batch_cost:
                    break
                batch.append(job)
            self._queue.difference_update(batch)
        return batch

    def _process_next_batch(self) -> None:
        if batch := self._dequeue_batch():
            self.is_idle.clear()
            start_time = time.monotonic()
            self._process_batch(batch)
            self.is_idle.set()
            with self._queue_lock:
                self._expected_job_count = min(len(batch) + len(self._queue), _MAX_BATCH_SIZE)
                timeout = _MAX_GATHER_FRACTION * (time.monotonic() - start_time)
                self._gather_deadline = time.monotonic() + min(timeout, _MAX_GATHER_SECONDS)

    def _process_batch(self, batch: list[_Job[InputT, ResultT]]) -> None:
        """Run `batch`. If it fails, run its halves, so that a bad input fails only its own job."""
        clock = _BatchClock(self._may_run)

        def poll_cancellation() -> bool:
            clock.yield_processor()
            has_timed_out = clock.running_seconds > limits.INFERENCE_TIMEOUT
            return has_timed_out or all(job.future.done() for job in batch)

        try:
            with (
                should_cancel.set(poll_cancellation),
                batch_token_limit.set(limits.MAX_BATCH_TOKENS),
            ):
                results = self._predict_batch([job.model_input for job in batch])
                for job, result in zip(batch, results, strict=True):
                    if not job.future.done():
                        job.set_outcome(job.render_reply(result))
        except InferenceCancelled:
            message = f"inference took over {limits.INFERENCE_TIMEOUT:g} seconds; shorten the input"
            for job in batch:
                job.set_outcome(HeedfulError(message))
        except Exception as error:
            if len(batch) == 1:
                batch[0].set_outcome(error)
                return
            pending_jobs = [job for job in batch if not job.future.done()]
            for half in filter(None, (pending_jobs[::2], pending_jobs[1::2])):
                self._process_batch(half)


class Scheduler[InputT, ResultT]:
    """Runs one model for any number of routes. `load_model` is called twice."""

    def __init__(
        self,
        load_model: Callable[[], PredictBatch[InputT, ResultT]],
        max_long_batch_cost: float = _MAX_BATCH_COST,
    ) -> None:
        self._short_worker = _Worker(load_model(), _MAX_BATCH_COST)
        self._long_worker = _Worker(load_model(), max_long_batch_cost, self._short_worker.is_idle)

    async def submit_input[ReplyT](
        self, model_input: InputT, cost: float, render_reply: Callable[[ResultT], ReplyT]
    ) -> ReplyT:
        """Return `render_reply` of the result for `model_input`.

        `render_reply` runs on the model's thread, because building evidence may run the model.
        Cancelling the calling task drops the job, or stops it at the model's next
        `raise_if_cancelled`.
        """
        job = _Job(model_input, cost, render_reply, time.monotonic() + _DELAY_PER_COST * cost)
        worker = self._short_worker if cost <= 1 else self._long_worker
        return cast(ReplyT, await worker.run_job(job))
