"""Every command's help is complete, and its examples are true."""

import re
import shlex

import click
import pytest

from tests.commands import COMMANDS, parse, refusal, succeed


def help_of(name):
    return succeed(*name.split()[1:], "--help").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_there_are_examples_and_they_parse(name):
    examples = re.search(r"Examples?:\n((?: {4}.+\n)+)", help_of(name))
    assert examples
    for line in examples[1].splitlines():
        words = shlex.split(line)
        found = parse(words[words.index("stereo") :])
        assert found.startswith(name)
        assert not isinstance(COMMANDS[found], click.Group)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_explained(name):
    options = [p for p in COMMANDS[name].params if p.param_type_name == "option"]
    assert [option.name for option in options if not option.help] == []


@pytest.mark.parametrize("name", ["stereo", "stereo preprocess"])
def test_no_line_of_a_command_list_is_cut_short_on_80_columns(name):
    context = click.Context(COMMANDS[name], terminal_width=78)
    listed = COMMANDS[name].get_help(context).partition("Options:")[2]
    assert listed
    assert "..." not in listed


def sections_of(name):
    """Under each heading, the first word of each row."""
    sections = re.findall(r"^(\S.*):\n((?: .*\n)+)", help_of(name), re.M)
    return {title: re.findall(r"^  (\S+)", rows, re.M) for title, rows in sections}


def test_each_command_is_listed_once():
    sections = sections_of("stereo")
    assert sections["From images to depth"] == ["predict", "check"]
    listed = [word for title, rows in sections.items() if title != "Options" for word in rows]
    assert [f"stereo {word}" for word in listed] == [n for n in COMMANDS if n.count(" ") == 1]


@pytest.mark.parametrize("name", [name for name in COMMANDS if len(COMMANDS[name].params) > 16])
def test_a_long_list_of_options_has_headings(name):
    sections = sections_of(name)
    assert len(sections.pop("Other")) == 1  # --help
    options = [p.opts[0] for p in COMMANDS[name].params if p.param_type_name == "option"]
    assert [word.rstrip(",") for rows in sections.values() for word in rows] == options


def test_an_option_stands_under_the_nearest_heading():
    sections = sections_of("stereo predict")
    assert sections["Depth and clouds"][0] == "--depth"
    assert sections["Calibration"][-1] == "--self-rectify"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("predit", "Did you mean 'predict'?"),
        ("predict a.jpg b.jpg", "a.jpg follows no option. Give --left and --right"),
        ("adapt run.mcap", "or --bag."),
        ("predict --left no-cam0 --right no-cam1 --out maps", "no-cam0"),
        ("check --left a.jpg b.jpg", "b.jpg follows no option. Put a glob"),
    ],
)
def test_a_first_guess_is_put_right(words, advice):
    assert advice in refusal(*words.split())
