"""Everything about a run that has a default."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from trackfleet.cluster.capacity import Needs
from trackfleet.errors import UsageError

Seconds = Annotated[float, Field(ge=0)]


class Options(BaseModel):
    """The keywords of `trackfleet.run`. `trackfleet run --help` describes each under the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    address: str | None = None
    cpus: Annotated[int, Field(ge=1)] | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    tasks_per_gpu: Annotated[int, Field(ge=1, le=64)] = 4
    worker_wait: Seconds = 900.0
    stall_timeout: Annotated[float, Field(gt=0)] = 300.0
    protocol: Literal["ope", "tre", "sre"] = "ope"
    rules: str | None = None
    redo: Sequence[str] = ()
    columns: Mapping[str, str] = {}
    subset: str | None = None
    clips: Sequence[str] = ()
    attributes: Sequence[str] = ()
    stop_after_lost: Seconds | None = None
    max_duration: Seconds | None = None
    image_fps: Annotated[float, Field(gt=0)] = 30.0
    input_profile: str | None = None
    input_endpoint: str | None = None
    output_profile: str | None = None
    output_endpoint: str | None = None
    quiet: bool = False

    @property
    def gpu_needs(self) -> Needs:
        return Needs(gpus=1 / self.tasks_per_gpu)

    @classmethod
    def checked(cls, keywords: Mapping[str, Any]) -> Self:
        try:
            return cls(**keywords)
        except ValidationError as error:
            first = error.errors()[0]
            problem = "there is no such option" if first["type"] == "extra_forbidden" else first["msg"]
            raise UsageError(f"{first['loc'][0]}: {problem}") from None
