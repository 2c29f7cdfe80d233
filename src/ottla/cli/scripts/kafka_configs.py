"""`kafka-configs.sh`: reads which entity is meant and what is to change, and passes that to the entity's type."""

import re
from pathlib import Path

from ottla.cli.output import warn
from ottla.cli.scripts.config_entities import ENTITY_TYPES, Changes, Entity
from ottla.cli.scripts.connecting import CLUSTER_FLAGS, target_of
from ottla.cli.scripts.flags import BadFlags, Flag, Given
from ottla.cli.scripts.running import script
from ottla.errors import OttlaError
from ottla.textfiles.properties import read_properties

# A value ends at a comma, unless it is in brackets.
_ADDITION = re.compile(r"\s*([^=,\[\]\s]+)\s*=\s*(?:\[([^\]]*)\]\s*|([^,\[\]]*))(?:,\s*|\Z)")


def _short_forms() -> list[Flag]:
    flags = []
    for name, kind in ENTITY_TYPES.items():
        flags.append(Flag(kind.noun, f"Short for --entity-type {name} --entity-name NAME.", "NAME"))
        if kind.has_default:
            flags.append(Flag(f"{kind.noun}-defaults", f"Short for --entity-type {name} --entity-default."))
    return flags


@script(
    f"Shows and changes the settings of {', '.join(ENTITY_TYPES)}.",
    *CLUSTER_FLAGS,
    *_short_forms(),
    Flag("describe", "Show the settings that were set for an entity, or for each of its type."),
    Flag("all", "With --describe, show every setting."),
    Flag("alter", "Change an entity's settings."),
    Flag("entity-type", f"One of {', '.join(ENTITY_TYPES)}.", "TYPE"),
    Flag("entity-name", "The entity's name, or a broker's id.", "NAME"),
    Flag("entity-default", "The defaults for every entity of the type."),
    Flag("add-config", "Settings to set, as in retention.ms=1000,cleanup.policy=[compact,delete].", "KEY=VALUE,..."),
    Flag("add-config-file", "A properties file of settings to set.", "FILE"),
    Flag("delete-config", "Settings to return to their defaults.", "KEY,..."),
    Flag("force", "Accepted, and has no effect."),
)
def main(given: Given) -> None:
    action = given.action("describe", "alter")
    given.refuse("describe", "add-config", "add-config-file", "delete-config")
    entities = _entities(given, action)
    kind = ENTITY_TYPES[entities[0].type]
    if action == "describe":
        target_of(given).run(lambda admin: kind.describe(admin, entities, given.has("all")))
    else:
        changes = _changes(given)
        target_of(given).run(lambda admin: kind.alter(admin, entities, changes))


def _entities(given: Given, action: str) -> list[Entity]:
    """Names pair with types in the order in which they were given."""
    types = given.values("entity-type")
    names = [value for flag, value in given.in_order if flag in ("entity-name", "entity-default")]
    if unknown := [name for name in types if name not in ENTITY_TYPES]:
        raise BadFlags(f"Invalid entity type {unknown[0]}, the entity type must be one of {', '.join(ENTITY_TYPES)}")
    entities = [Entity(one, name, is_default=name is None) for one, name in zip(types, names, strict=False)]
    entities += map(Entity, types[len(names) :])
    for name, kind in ENTITY_TYPES.items():
        entities += (Entity(name, one) for one in given.values(kind.noun))
        if kind.has_default and given.has(f"{kind.noun}-defaults"):
            entities.append(Entity(name, is_default=True))
    if not entities:
        raise BadFlags("At least one entity type must be specified")
    if len(names) > len(types):
        raise BadFlags("Each --entity-name or --entity-default needs an --entity-type of its own.")
    _check(entities, action)
    return entities


def _check(entities: list[Entity], action: str) -> None:
    types = [entity.type for entity in entities]
    if repeated := sorted({name for name in types if types.count(name) > 1}):
        raise BadFlags(f"Duplicate entity type(s) specified: {','.join(repeated)}")
    if len(types) > 1 and sorted(types) != ["clients", "users"]:
        raise BadFlags("Only 'users' and 'clients' entity types may be specified together")
    for entity in entities:
        has_default = ENTITY_TYPES[entity.type].has_default
        if entity.is_default and not has_default:
            raise BadFlags(f"--entity-default must not be specified with --{action} of {entity.type}")
        if entity.name == "":
            raise BadFlags(f"The name of one of the {entity.type} cannot be empty.")
        if action == "alter" and entity.name is None and not entity.is_default:
            wanted = "An entity-name or default entity" if has_default else "An entity name"
            raise BadFlags(f"{wanted} must be specified with --alter of {entity.type}")


def _changes(given: Given) -> Changes:
    if given.has("add-config") and given.has("add-config-file"):
        raise BadFlags("Only one of --add-config or --add-config-file must be specified")
    if (file := given.value("add-config-file")) is not None:
        warnings: list[str] = []
        additions = {entry.key: entry.value for entry in read_properties(Path(file), warnings)}
        if not additions:
            raise OttlaError(f"{file} holds no settings. Write one on each line, like retention.ms=86400000.")
        warn(warnings)
    else:
        additions = _additions(given.value("add-config") or "")
    deletions = ",".join(given.values("delete-config")).replace(",", " ").split()
    if not additions and not deletions:
        raise BadFlags(
            "At least one of --add-config, --add-config-file, or --delete-config must be specified with --alter"
        )
    if both := sorted(set(additions) & set(deletions)):
        raise BadFlags(f"{both[0]} is both added and deleted. Choose one.")
    return {**additions, **dict.fromkeys(deletions)}


def _additions(text: str) -> dict[str, str]:
    """An error does not quote the text, which may hold a password."""
    additions, position = {}, 0
    while position < len(text):
        if not (found := _ADDITION.match(text, position)):
            raise BadFlags(
                'Invalid entity config: all configs to be added must be in the format "key=val" or  "key=[val1,val2]" '
                "to group values which contain commas."
            )
        additions[found[1]], position = (found[2] or found[3] or "").strip(), found.end()
    return additions
