"""What a study found: its arms, and the paired differences that answer its questions."""

from pydantic import BaseModel, JsonValue

from chartground.evaluation.results import Difference, Estimate, Outcomes
from chartground.files.provenance import Sensitivity, Source


class ArmResult(BaseModel, frozen=True):
    name: str
    title: str
    outcomes: Outcomes
    # As in the adapter's manifest. All are empty for the untuned model.
    settings: dict[str, JsonValue] = {}
    counts: dict[str, int] = {}
    dropped: dict[str, int] = {}


class Contrast(BaseModel, frozen=True):
    """`arm` minus `baseline`, by metric. Holm's correction is over all of one question."""

    question: str
    arm: str
    baseline: str
    differences: dict[str, Difference]


class Section(BaseModel, frozen=True):
    """The results on all items, or on one slice of them."""

    title: str
    n: int
    patients: int
    # By arm, then by metric.
    scores: dict[str, dict[str, Estimate]]
    contrasts: list[Contrast]


class StudyResults(BaseModel, frozen=True):
    title: str
    model: str
    split: str
    sensitivity: Sensitivity
    sources: list[Source]
    # The title of each metric that the tables show.
    metrics: dict[str, str]
    arms: list[ArmResult]
    missing: list[str]
    sections: list[Section]
    # The lambda of each finished arm of the sweep.
    sweep: dict[str, float]
    notes: list[str]

    @property
    def titles(self) -> dict[str, str]:
        return {arm.name: arm.title for arm in self.arms}
