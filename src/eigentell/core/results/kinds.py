"""Every kind of result that can be saved, and their JSON Schema."""

import json
from typing import Annotated, Any

from pydantic import Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from eigentell.core.results.batch import BatchResult
from eigentell.core.results.data import DataResult
from eigentell.core.results.language import LanguageRepairResult, LanguageScanResult, TokenSpectrumResult
from eigentell.core.results.repair import RepairResult
from eigentell.core.results.scan import ScanResult
from eigentell.core.results.spectrum import SpectrumResult
from eigentell.core.results.study import StudyResult

AnyResult = (
    ScanResult
    | RepairResult
    | SpectrumResult
    | DataResult
    | LanguageScanResult
    | LanguageRepairResult
    | TokenSpectrumResult
    | BatchResult
    | StudyResult
)
ByKind = Annotated[AnyResult, Field(discriminator="kind")]


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> str:
    schema = TypeAdapter(ByKind).json_schema(mode="serialization", schema_generator=_Untitled)
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A result of eigentell"}
    return json.dumps(head | {"required": ["schema_version", "kind"]} | schema, indent=1) + "\n"
