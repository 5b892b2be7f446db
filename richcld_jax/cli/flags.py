"""absl flags made from the configs' options, so that a default is written once."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from absl import flags

from richcld_jax.cli.flag_files import expand_flagfiles
from richcld_jax.errors import InputError, one_line
from richcld_jax.options import options_of

Config = TypeVar("Config")
DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


class Flags:
    """One command's flags. A flag such as `--objective` brings more of them, so they are parsed in stages."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = expand_flagfiles(arguments)
        self.values = flags.FlagValues()

    def add(self, name: str, default: Any, help: str, section: str = "command") -> None:
        if name in self.values:
            raise InputError(f"two settings are both named {name}")
        DEFINERS[type(default)](name, default, help, flag_values=self.values, module_name=section)

    def add_options(self, config: type, section: str = "command", names: Mapping[str, str] | None = None) -> None:
        """A flag for each option of a config class, or for those that `names` gives one."""
        for field in options_of(config):
            choices = f" One of {', '.join(field.metadata['choices'])}." if field.metadata["choices"] else ""
            if name := field.name if names is None else names.get(field.name):
                self.add(name, field.default, field.metadata["help"] + choices, section)

    def set_defaults(self, config: Any) -> None:
        for field in options_of(config):
            if field.name in self.values:
                self.values.set_default(field.name, getattr(config, field.name))

    def peek(self, name: str) -> Any:
        """The value of a flag, before all flags are defined."""
        self._parse(known_only=True)
        return self.values[name].value

    def parse(self) -> None:
        """Refuses whatever no flag accounts for, or prints the help and exits."""
        if {"--help", "-h", "--helpfull"} & set(self.arguments):
            print(self.values.get_help(include_special_flags=False))
            raise SystemExit(0)
        for word in self._parse(known_only=False):
            raise InputError(f"unexpected argument {word!r}: flags are written --name=value")

    def __getitem__(self, name: str) -> Any:
        return self.values[name].value

    def given(self, name: str) -> bool:
        return bool(self.values[name].present)

    def required(self, name: str) -> str:
        if not self[name]:
            raise InputError(f"--{name} is required")
        return self[name]

    def build(self, cls: type[Config], **others: Any) -> Config:
        names = [field.name for field in options_of(cls) if field.name in self.values]
        return cls(**{name: self[name] for name in names}, **others)

    def _parse(self, known_only: bool) -> list[str]:
        try:
            return self.values(["richcld", *self.arguments], known_only=known_only)[1:]
        except flags.Error as error:
            raise InputError(one_line(error)) from error
