"""The public interface as a list of facts, one per line, so that a release's facts can be held against today's.

`released_surface.txt` is what this file prints when it is run with the release on `PYTHONPATH`.
"""

import dataclasses
import inspect
import json
import re
import typing

import pydantic
import typer

from sim_assets import api, controller
from sim_assets.cli.app import app
from sim_assets.definitions import defs
from sim_assets.home.settings import Settings

MADE_ONLY_BY_US = ("Episode", "EpisodeProblem", "SimAssetsError")


def _shown(value):
    """A default as text that stays the same when its type or its function moves to another module."""
    return json.dumps(value, default=lambda other: "a function" if callable(other) else str(other))


def _signature_facts(name, function):
    required = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        kind = parameter.kind.description
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            kind += f" at {position}"
        if parameter.default is not parameter.empty:
            kind += f", default {_shown(parameter.default)}"
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            required.append(parameter.name)
        yield f"{name}({parameter.name}): {kind}"
    yield f"{name} requires only ({', '.join(required)})"


def _class_facts(name, cls):
    if cls.__name__ not in MADE_ONLY_BY_US:
        yield from _signature_facts(name, cls)
    for base in (Exception, api.SimAssetsError):
        if issubclass(cls, base):
            yield f"{name} is caught as {base.__name__}"
    for special in ("__enter__", "__exit__"):
        if hasattr(cls, special):
            yield f"{name}.{special} exists"
    annotated = {member for base in cls.__mro__ for member in inspect.get_annotations(base)}
    for member in annotated | set(dir(cls)) - set(dir(Exception)):
        if member.startswith("_"):
            continue
        yield f"{name}.{member} exists"
        if not hasattr(cls, member):
            continue
        value = getattr(cls, member)
        if inspect.isfunction(value):
            yield from _signature_facts(f"{name}.{member}", value)
        elif not isinstance(value, property) and not dataclasses.is_dataclass(cls):
            yield f"{name}.{member} defaults to {_shown(value)}"


def python_facts():
    for module in (api, controller):
        for member in module.__all__:
            name = f"{module.__name__}.{member}"
            value = getattr(module, member)
            yield from _class_facts(name, value) if inspect.isclass(value) else _signature_facts(name, value)


def _choices(parameter, command):
    usage, _ = parameter.get_help_record(typer.Context(command)) or ("", "")
    listed = re.search(r"[\w.]+(\|[\w.]+)+", usage)
    return listed[0].split("|") if listed else []


def command_facts(name, command):
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    required = []
    for parameter in command.params:
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter)}"]
        if parameter.required:
            required.append(spellings[0])
        if getattr(parameter, "is_flag", False):
            takes = "no value"
        elif parameter.multiple or parameter.nargs != 1:
            takes = "several values"
        else:
            takes = "one value"
        for spelling in spellings:
            yield f"{name} {spelling}: takes {takes}, default {_shown(parameter.default)}"
            for choice in _choices(parameter, command):
                yield f"{name} {spelling}: may be {choice}"
    yield f"{name} requires only ({', '.join(sorted(required))})"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_facts(f"{name} {word}", subcommand)


def _is_section(annotation):
    return inspect.isclass(annotation) and issubclass(annotation, pydantic.BaseModel)


def settings_facts(name, annotation):
    if not _is_section(annotation):
        for inner in typing.get_args(annotation):
            yield from settings_facts(name, inner)
        return
    required = []
    for key, field in annotation.model_fields.items():
        key = field.alias or key
        default = field.get_default(call_default_factory=True)
        if field.is_required():
            required.append(key)
        elif isinstance(default, pydantic.BaseModel):
            for inner, value in default.model_dump(exclude_unset=True).items():
                yield f"{name}.{key}.{inner} defaults here to {_shown(value)}"
        else:
            yield f"{name}.{key} defaults to {_shown(default)}"
        yield from settings_facts(f"{name}.{key}", field.annotation)
    yield f"{name} requires only ({', '.join(sorted(required))})"


def dagster_facts():
    repository = defs.get_repository_def()
    for key in repository.asset_graph.get_all_asset_keys():
        yield f"asset {key.to_user_string()}"
    for key in repository.asset_graph.asset_check_keys:
        yield f"check {key.name} of {key.asset_key.to_user_string()}"
    for job in repository.get_all_jobs():
        if not job.name.startswith("__"):
            yield f"job {job.name}"
    for sensor in repository.sensor_defs:
        yield f"sensor {sensor.name}, {sensor.default_status.value} by default"
    for schedule in repository.schedule_defs:
        yield f"schedule {schedule.name} at {schedule.cron_schedule}, {schedule.default_status.value} by default"


def facts():
    commands = command_facts("sim-assets", typer.main.get_command(app))
    return {*python_facts(), *commands, *settings_facts("settings", Settings), *dagster_facts()}


if __name__ == "__main__":
    print("\n".join(sorted(facts())))
