"""How settings are resolved: defaults, then a YAML recipe, then flags or keyword arguments."""

import difflib
import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, get_args, get_origin

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from viewlearn.errors import InputError


def _absolute(name: Any) -> Any:
    """Pin down a name that is a path, so that a saved run reruns from any folder."""
    if not isinstance(name, str | os.PathLike):
        return name
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() else os.fspath(name)


def _split(words: Any) -> Any:
    items = words.split(",") if isinstance(words, str) else words
    return tuple(str(item).strip() for item in items) if isinstance(items, list | tuple) else items


Location = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
NameOrPath = Annotated[str, BeforeValidator(_absolute)]
Commas = BeforeValidator(_split)
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    """The options of one verb. An attribute's docstring is its `--help` text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
    verb: ClassVar[str]
    positional: ClassVar[tuple[str, ...]] = ()
    outdates: ClassVar[dict[str, str]] = {}  # A flag, and the setting of a recipe that it makes void
    flags: ClassVar[dict[str, str]] = {}  # A setting, and its flag where that has another name

    @classmethod
    def resolve(cls, config: str | Path | None = None, **options: Any) -> Self:
        """Validate `options` over the recipe `config`. An option that is None was not given."""
        recipe = read_recipe(config) if config else {}
        if (verb := recipe.pop("verb", cls.verb).lower()) != cls.verb:
            raise InputError(f"{config} is a recipe for `{verb}`, not for `{cls.verb}`")
        flags = {name: value for name, value in options.items() if value is not None}
        outdated = {cls.outdates.get(name) for name in flags}
        given = {name: value for name, value in recipe.items() if name not in outdated} | flags
        try:
            return cls(**{name: cls._spelled(name, value) for name, value in given.items()})
        except ValidationError as error:
            raise InputError("; ".join(dict.fromkeys(map(cls._explain, error.errors())))) from None

    @classmethod
    def flag(cls, name: str) -> str:
        return cls.flags.get(name, "--" + name.replace("_", "-"))

    @classmethod
    def choices(cls, name: str) -> tuple[str, ...]:
        """The words that an option accepts, where they are a fixed list."""

        def words(annotation: Any) -> tuple[str, ...]:
            if isinstance(annotation, str):
                return (annotation,)
            parts = get_args(annotation) if get_origin(annotation) else ()
            return tuple(word for part in parts for word in words(part))

        return words(cls.model_fields[name].annotation) if name in cls.model_fields else ()

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def filled(self, **defaults: Any) -> Self:
        """Give a value to each of the named settings that was left open."""
        return self.replace(**{name: value for name, value in defaults.items() if getattr(self, name) is None})

    def shared_with(self, other: type["Settings"]) -> dict[str, Any]:
        """The settings of this verb to hand on to a stage that it runs."""
        return {name: value for name, value in self if name in other.model_fields and name != "out"}

    def recipe(self) -> str:
        """YAML that `resolve` reads back to these settings, wherever the run is written."""
        values = {"verb": self.verb} | self.model_dump(mode="json", exclude={"out"})
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)

    @classmethod
    def _spelled(cls, name: str, value: Any) -> Any:
        word = value.strip().lower().replace("_", "-") if isinstance(value, str) else None
        return word if word in cls.choices(name) else value

    @classmethod
    def _explain(cls, error: Any) -> str:
        if not error["loc"]:
            return str(error["ctx"]["error"])
        name = str(error["loc"][0])
        flag = name.upper() if name in cls.positional else cls.flag(name)
        if error["type"] == "missing":
            return f"`{cls.verb}` needs {flag}"
        if error["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            return f"`{cls.verb}` has no setting {name!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
        return f"{flag} is {error['input']!r}: {error['msg'][0].lower()}{error['msg'][1:]}"


def read_recipe(path: str | Path) -> dict[str, Any]:
    """A YAML mapping with every value as text: YAML's own typing turns the grade `no` into False."""
    try:
        content = Path(path).read_bytes()
        document = yaml.compose(content, yaml.BaseLoader)
        values = yaml.load(content, yaml.BaseLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the recipe {path}: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of `setting: value`")
    recipe = {}
    for key, node in document.value if document and values else ():
        name = key.value.strip().lstrip("-").lower().replace("-", "_").replace(" ", "_")
        if name in recipe:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: {key.value!r} is set twice")
        blank = isinstance(node, yaml.ScalarNode) and not node.style and node.value.lower() in ("", "~", "null")
        recipe[name] = None if blank else values[key.value]
    return {name: value for name, value in recipe.items() if value is not None}
