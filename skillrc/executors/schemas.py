"""JSON schemas for replies, in the strict form that OpenAI demands and other servers take."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, JsonValue
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue


class _Strict(GenerateJsonSchema):
    """Every key is required and has a type, and no other is allowed."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return True

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def any_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string"}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        return super().model_schema(schema) | {"additionalProperties": False}


@cache
def schema_of(model: type[BaseModel]) -> Mapping[str, JsonValue]:
    return model.model_json_schema(schema_generator=_Strict)


def response_format(schema: Mapping[str, JsonValue] | None) -> dict[str, Any]:
    """What the body of a chat completion gains for this schema."""
    wanted = {"name": "reply", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": wanted}} if schema else {}
