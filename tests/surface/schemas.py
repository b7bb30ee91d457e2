"""JSON Schema as one line for each field, without the prose."""

import json

_PROSE = {"title", "description", "examples"}


def definitions(schemas):
    for name, schema in sorted(schemas.items()):
        if "properties" not in schema:
            yield f"{name}: {spell(schema)}"
            continue
        yield name + (" (refuses other fields)" if schema.get("additionalProperties") is False else "")
        for field, about in sorted(schema["properties"].items()):
            yield f"{name}.{field}{'' if field in schema.get('required', ()) else '?'}: {spell(about)}"


def _bound(value):
    """Libraries differ on whether a whole number is written as a float."""
    return json.dumps(value).removesuffix(".0")


def spell(schema):
    if isinstance(schema, bool):
        return "any"
    rest = {key: value for key, value in schema.items() if key not in _PROSE}
    kind = rest.pop("type", "any")
    if reference := rest.pop("$ref", None):
        kind = reference.rpartition("/")[2]
    elif options := rest.pop("anyOf", None) or rest.pop("oneOf", None):
        kind = " | ".join(sorted(map(spell, options), key=lambda name: (name == "null", name)))
    elif "enum" in rest or "const" in rest:
        kind = " | ".join(map(json.dumps, rest.pop("enum", None) or [rest.pop("const")]))
    elif isinstance(kind, list):
        kind = " | ".join(kind)
    elif kind == "array":
        kind = f"[{', '.join(map(spell, rest.pop('prefixItems', None) or [rest.pop('items', True)]))}]"
    elif kind == "object" and "properties" in rest:
        kind = "{" + ", ".join(f"{name}: {spell(about)}" for name, about in rest.pop("properties").items()) + "}"
    elif kind == "object":
        kind = f"{{*: {spell(rest.pop('additionalProperties', True))}}}"
    if "contentSchema" in rest:
        kind += f" holding {spell(rest.pop('contentSchema'))}"
    rest.pop("discriminator", None)
    default = rest.pop("default", None)
    bounds = ", ".join(f"{key} {_bound(value)}" for key, value in sorted(rest.items()))
    return kind + (f" ({bounds})" if bounds else "") + ("" if default is None else f" = {json.dumps(default)}")
