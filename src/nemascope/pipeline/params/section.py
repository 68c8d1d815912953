"""What all sections of params.yaml share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
"""A name that is safe as a file name and in the model registry."""


class Section(BaseModel):
    """Refuses unknown keys, also in the plain dataclasses that it holds."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
