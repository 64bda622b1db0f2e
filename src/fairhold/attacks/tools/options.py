"""The ranges that attacks' options may take."""

from typing import Annotated

from msgspec import Meta

Share = Annotated[float, Meta(gt=0, le=1)]
Strength = Annotated[float, Meta(gt=0, le=1e12)]
Count = Annotated[int, Meta(ge=1)]
ClassIndex = Annotated[int, Meta(ge=0)]
