"""Which launch arguments are ours. launch keeps every file's in one dictionary, and Nav2 has a params_file too."""

from collections.abc import Collection
from functools import partial
from itertools import takewhile
from operator import is_not
from typing import Any

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, SetLaunchConfiguration
from launch.substitutions import LaunchConfiguration
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions


def _text(context: Any, substitutions: Any) -> str:
    return str(perform_substitutions(context, normalize_to_list_of_substitutions(substitutions)))


def _path(entity: Any, wanted: Any) -> list[Any]:
    """The entities from this one down to `wanted`; empty if it is not among them."""
    if entity is wanted:
        return [entity]
    conditional = [each for _, entities in entity.describe_conditional_sub_entities() for each in entities]
    for inner in (*entity.describe_sub_entities(), *conditional):
        if path := _path(inner, wanted):
            return [entity, *path]
    return []


def _given(context: Any, include: Any) -> dict[str, Any]:
    return {_text(context, name): value for name, value in include.launch_arguments}


def _hands_on(context: Any, name: str, value: Any) -> bool:
    parts = normalize_to_list_of_substitutions(value)
    return (
        len(parts) == 1 and isinstance(parts[0], LaunchConfiguration) and _text(context, parts[0].variable_name) == name
    )


class Scope:
    """Finds the include of our description in the launch's tree. `ros2 launch` too starts a file by including it.

    An include that is made while the launch runs, as by an OpaqueFunction, is not in that tree.
    """

    def __init__(self, description: Any) -> None:
        self._description = description
        self._around: list[Any] = []  # from the root down to our include

    def passed(self, context: Any) -> dict[str, str] | None:
        """None if the include cannot be found."""
        root = getattr(context.locals.event, "launch_description", None)
        self._around = _path(root, self._description)[:-1] if root else []
        if not (self._around and isinstance(self._around[-1], IncludeLaunchDescription)):
            self._around = []
            return None
        return {name: context.launch_configurations[name] for name in _given(context, self._around[-1])}

    def restore(self, context: Any, names: Collection[str]) -> list[Any]:
        """Actions that give the arguments of our include the values that the files around it gave them."""
        given = _given(context, self._around[-1]) if self._around else {}
        replaced = {name for name in names if name in given and not _hands_on(context, name, given[name])}
        actions = []
        for name in replaced:
            del context.launch_configurations[name]
        for entity, inner in zip(self._around, self._around[1:], strict=False):
            if isinstance(entity, IncludeLaunchDescription):
                values = _given(context, entity).items()
                actions += [
                    SetLaunchConfiguration(name, value)
                    for name, value in values
                    if name in replaced and not _hands_on(context, name, value)
                ]
                continue
            for earlier in takewhile(partial(is_not, inner), entity.describe_sub_entities()):
                is_setter = isinstance(earlier, DeclareLaunchArgument | SetLaunchConfiguration)
                actions += [earlier] if is_setter and _text(context, earlier.name) in replaced else []
        return actions
