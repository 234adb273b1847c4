"""The references say what the code does, no more and no less."""

import re
from pathlib import Path

import click
import pytest
from pydantic import BaseModel
from ruamel.yaml import YAML

from mcp_guard.cli import main
from mcp_guard.config.load import load_config
from mcp_guard.config.model import Config, ToolSettings
from mcp_guard.config.parse import parse_config
from mcp_guard.config.servers import Server
from mcp_guard.config.team import Jwt
from support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMANDS = {name: main.get_command(click.Context(main), name) for name in main.list_commands(click.Context(main))}
EXAMPLE = ROOT / "mcp-guard.yml.example"


def page(name):
    return (ROOT / "docs" / name).read_text()


def keys(section, prefix=""):
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def written_keys(mapping, prefix=""):
    for name, value in mapping.items():
        yield prefix + name
        if isinstance(value, dict):
            yield from written_keys(value, f"{prefix}{name}.")


def options_of(command):
    own = {option for each in command.params for option in each.opts}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


def test_the_example_has_every_key_at_its_default():
    apart = {"servers", "hosts", "tools"}

    assert set(keys(Config)) <= set(written_keys(YAML(typ="safe").load(EXAMPLE)))
    assert load_config(EXAMPLE).model_dump(exclude=apart) == Config().model_dump(exclude=apart)


def test_the_configuration_page_has_every_key_and_no_other():
    cells = re.findall(r"^\| (`.*?) \|", page("configuration.md").partition("## Variables")[0], re.MULTILINE)
    documented = {key for cell in cells for key in re.findall(r"`(.*?)`", cell)} - {"timeouts"}
    real = {*keys(Config), *keys(Server), *keys(ToolSettings), *keys(Jwt, "auth.jwt.")}
    real -= {"servers", "tools", "auth.jwt"}
    elsewhere = {key for key in real if key.startswith("summarize.")}

    assert documented == real - elsewhere
    assert all(f"`{key.removeprefix('summarize.')}`" in page("summaries.md") for key in elsewhere)


def test_the_help_shows_each_commands_first_sentence_whole():
    assert "..." not in main.get_help(click.Context(main)).partition("Running:")[2]


def test_the_commands_page_has_every_command_and_option_and_no_other():
    rows = re.findall(r"^\| `(\w+)(.*?)` \|", page("commands.md"), re.MULTILINE)
    where = "--host --file --scan --no-builtin"
    documented = {name: set(re.findall(r"--[a-z][a-z-]*", usage.replace("WHERE", where))) for name, usage in rows}
    options = {name: options_of(command) for name, command in COMMANDS.items()}

    assert all("--config" in own for own in options.values())
    assert documented == {
        name: {opt for opt in own if opt.startswith("--")} - {"--config", "--json"} for name, own in options.items()
    }


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_pages_links_lead_somewhere_and_its_configurations_are_valid(path):
    text = path.read_text()
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)

    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / name if name else path
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", Path(target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    for source in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        parse_config(source)
