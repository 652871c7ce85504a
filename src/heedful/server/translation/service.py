"""What the translation protocols share: the choice of a direction, and scheduling."""

from collections.abc import Callable, Sequence

from starlette.exceptions import HTTPException

from heedful.errors import HeedfulError
from heedful.server import limits
from heedful.server.inputs import estimate_text_cost
from heedful.server.scheduler import Scheduler
from heedful.tasks.translate.serving import Direction, JobOutput, TranslationJob, TranslatorSet

_MAX_LONG_BATCH_COST = 48  # about 700 sentences, from the lists of several clients


class TranslationService:
    def __init__(self, translators: TranslatorSet) -> None:
        self.translators = translators
        self.scheduler = Scheduler(translators.create_batch_function, _MAX_LONG_BATCH_COST)

    def select_direction(self, source: str | None, target: str | None) -> Direction:
        if direction := self.translators.find_direction(source or None, target or None):
            return direction
        problem = (
            f"no model translates {source} to {target}"
            if source and target
            else "give the source and the target language"
        )
        pairs = ", ".join(map(str, self.translators.directions))
        raise HTTPException(400, f"{problem}; the server has: {pairs}")

    async def submit_job[ReplyT](
        self, job: TranslationJob, render_reply: Callable[[JobOutput], ReplyT]
    ) -> ReplyT:
        """Return `render_reply` of the job's translations. It runs on the model's thread."""
        validate_total_length(job.texts, job.candidate_count)
        cost = estimate_text_cost(job.texts) * job.candidate_count
        return await self.scheduler.submit_input(job, cost, render_reply)


def validate_total_length(texts: Sequence[str], candidate_count: int = 1) -> None:
    max_length = limits.MAX_FIELD_LENGTH // candidate_count
    if (length := sum(map(len, texts))) > max_length:
        raise HeedfulError(f"the request has {length:,} characters; the limit is {max_length:,}")
