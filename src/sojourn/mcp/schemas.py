"""A server's input schemas: normalised whatever their dialect or faults, then put as the API takes them."""

import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from sojourn.core.schemas import PARAMETER_NAME, standard
from sojourn.core.text import to_json
from sojourn.core.wire import Json

_CHOICES = ("anyOf", "oneOf")
_LISTS = {"allOf", "prefixItems", *_CHOICES}
_MAPS = {"properties", "patternProperties", "dependentSchemas"}
_SINGLES = {
    *("items", "contains", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties"),
    *("not", "if", "then", "else"),
}
_ADDRESSING = {"$schema", "$id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$defs", "definitions"}
_METASCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def normalised(schema: object) -> Json:
    """The schema in draft 2020-12, for an object, less any keyword that is invalid or refers outside it."""
    return _Repair(schema if isinstance(schema, dict) else {}).run()


def for_model(schema: Json) -> Json:
    """A `normalised` schema as the API takes it. What it cannot say is put in words, and is still checked."""
    flat, notes = _flattened(schema, schema.get("$defs", {}), set())
    properties = flat["properties"]
    if odd := {name: properties.pop(name) for name in list(properties) if not PARAMETER_NAME.fullmatch(name)}:
        flat.pop("additionalProperties", None)
        notes.append(f"It also takes these properties: {to_json({n: standard(p) for n, p in odd.items()})}")
    if notes:
        flat["description"] = " ".join(filter(None, [flat.get("description"), *notes]))
    shown: Json = standard(flat)
    return shown


class _Repair:
    """Whatever a reference points to is copied to `$defs`, so that reshaping the rest cannot break it."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._resolver = Registry[Any]().with_resource("", DRAFT202012.create_resource(root)).resolver()
        self._names: dict[str, str] = {}
        self._targets: list[tuple[str, object]] = []

    def run(self) -> Json:
        root = self._schema(self._root)
        defs = {name: self._part(target) for name, target in self._targets}  # The list grows as it is read.
        return root | {"type": "object"} | ({"$defs": defs} if defs else {})

    def _part(self, part: object) -> Json | bool:
        return part if isinstance(part, bool) else self._schema(part if isinstance(part, dict) else {})

    def _schema(self, given: Json) -> Json:
        schema = {keyword: value for keyword, value in _modern(given).items() if keyword not in _ADDRESSING}
        nested = dict(self._nested(schema))
        plain = {k: v for k, v in schema.items() if k not in _LISTS | _MAPS | _SINGLES and k != "$ref"}
        invalid = {error.path[0] for error in _METASCHEMA.iter_errors(plain)}
        kept = {keyword: value for keyword, value in plain.items() if keyword not in invalid} | nested
        if not all(map(_compiles, kept.get("patternProperties", ()))):
            kept = {k: v for k, v in kept.items() if k not in ("patternProperties", "additionalProperties")}
        return _or_null(kept) if kept.pop("nullable", None) is True and given is not self._root else kept

    def _nested(self, schema: Json) -> Iterator[tuple[str, Any]]:
        for keyword, value in schema.items():
            if keyword in _SINGLES and isinstance(value, dict | bool):
                yield keyword, self._part(value)
            elif keyword in _LISTS and isinstance(value, list) and value:
                yield keyword, [self._part(part) for part in value]
            elif keyword in _MAPS and isinstance(value, dict):
                yield keyword, {name: self._part(part) for name, part in value.items()}
            elif keyword == "$ref" and isinstance(value, str) and (name := self._definition(value)):
                yield keyword, f"#/$defs/{name}"

    def _definition(self, reference: str) -> str | None:
        if reference not in self._names:
            try:
                target = self._resolver.lookup(reference).contents  # An empty registry fetches nothing.
            except (Unresolvable, ValueError, TypeError, AttributeError):  # The others, from a malformed schema.
                return None
            name = re.sub(r"[^a-zA-Z0-9_]", "", reference.rpartition("/")[2]) or "root"
            while name in self._names.values():
                name += str(len(self._names))
            self._names[reference] = name
            self._targets.append((name, target))
        return self._names[reference]


def _modern(given: Json) -> Json:
    """The keywords of drafts 4 to 7, as draft 2020-12 spells them."""
    schema = dict(given)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", None)
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if schema.get(exclusive) is True:
            schema[exclusive] = schema.pop(inclusive, None)
    if isinstance(dependencies := schema.pop("dependencies", None), dict):
        for keyword, kind in (("dependentRequired", list), ("dependentSchemas", dict)):
            if found := {name: needs for name, needs in dependencies.items() if isinstance(needs, kind)}:
                schema[keyword] = found
    return schema


def _or_null(schema: Json) -> Json:
    """OpenAPI's `nullable`."""
    described = {"description": schema.pop("description")} if "description" in schema else {}
    return described | {"anyOf": [schema, {"type": "null"}]}


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True


def _flattened(schema: Json | bool, defs: Json, seen: set[str]) -> tuple[Json, list[str]]:
    """One object with the properties of all its branches, and notes on the choices among them."""
    own = schema if isinstance(schema, dict) else {}
    flat = {keyword: value for keyword, value in own.items() if keyword not in ("$ref", "allOf", *_CHOICES)}
    properties, required = dict(own.get("properties", {})), list(own.get("required", []))
    notes: list[str] = []

    def merged(branch: Json | bool) -> Json:
        inner, inner_notes = _flattened(branch, defs, seen)
        notes.extend(inner_notes)
        for name, part in inner["properties"].items():
            if (known := properties.setdefault(name, part)) != part:
                properties[name] = {"anyOf": [known, part]}
        return inner

    branches = list(own.get("allOf", []))
    if "$ref" in own and own["$ref"] not in seen:
        seen.add(own["$ref"])
        branches.append(defs[own["$ref"].rpartition("/")[2]])
    for branch in branches:
        required += merged(branch).get("required", [])
    for choice in (own[keyword] for keyword in _CHOICES if keyword in own):
        needs = [merged(branch).get("required", []) for branch in choice]
        required += [name for name in needs[0] if all(name in others for others in needs)]
        if all(needs) and any(names != needs[0] for names in needs):
            notes.append(f"Give one of these sets of properties: {' or '.join(map(to_json, needs))}.")
    flat["properties"] = properties
    return flat | ({"required": list(dict.fromkeys(required))} if required else {}), notes
