"""`--set`: a scenario or a plan with some of its fields replaced."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from mininet.topo import Topo

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.settings import Settings, field_name, naming_fields
from flowtruth.topologies import Network

S = TypeVar("S", bound=Settings)


def _given(settings: Settings) -> dict[str, Any]:
    """Its fields as they could be written: quantities with their units, and objects as they are."""
    written = settings.model_dump(include=settings.model_fields_set)
    fields = {name: getattr(settings, name) for name in written}
    return {name: written[name] if isinstance(v, float) else v for name, v in fields.items()}


def _changed(value: object, changes: Mapping[str, object], where: str) -> object:
    if "" in changes:
        return changes[""]
    below: dict[str, dict[str, object]] = {}
    for key, new in changes.items():
        head, _, rest = key.partition(".")
        is_users_word = isinstance(value, Mapping)  # such as a service's name
        below.setdefault(head.strip() if is_users_word else field_name(head), {})[rest] = new

    def parts(old: Mapping[str, object]) -> dict[str, Any]:
        return {key: _changed(old.get(key), part, f"{where}{key}.") for key, part in below.items()}

    if isinstance(value, Settings):
        with naming_fields(f"--set {where.rstrip('.')}".rstrip()):
            return value.model_validate(_given(value) | parts(dict(value)))
    if isinstance(value, Network):
        try:
            return type(value)(**value.options | parts(value.options))
        except (TypeError, ValueError) as error:
            raise FlowtruthError(f"--set topology: {error}") from None
    if isinstance(value, Mapping | None):  # the settings that hold it will check it
        return {**(value or {}), **parts(value or {})}
    if isinstance(value, Sequence) and not isinstance(value, str):
        items = {str(index): item for index, item in enumerate(value)}
        if below.keys() <= items.keys():
            return list((items | parts(items)).values())
        raise FlowtruthError(f"--set {where}: name an item from 0 to {len(items) - 1}")
    remedy = (
        "derive it from flowtruth.topologies.Network"
        if isinstance(value, Topo)
        else "check the name"
    )
    raise FlowtruthError(f"--set {where}{next(iter(below))}: there is no such field; {remedy}")


def with_changes(settings: S, changes: Mapping[str, object]) -> S:
    """`changes` names fields with dots, as in {"link.loss": "1%", "tabs.0.repeat": 2}."""
    changed = _changed(settings, changes, "") if changes else settings
    if not isinstance(changed, type(settings)):
        raise FlowtruthError("--set needs a field's name, as in --set duration=10s")
    return changed
