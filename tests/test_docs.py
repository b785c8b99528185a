"""The docs' examples run, their links lead somewhere, and nothing public goes unmentioned."""

import re
import shlex
from pathlib import Path

import msgspec
import pytest
import typer
from support import run_in_process, scans_of

import radiofix
from radiofix.cli import app

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
CLI = typer.main.get_command(app)
# Their examples need nothing but a survey and some scans. Other pages' need a server or a radio.
GUIDES = ("README", "tutorial", "surveying", "commands", "concepts", "python", "methods", "modules")
OFFLINE = ("demo", "import", "imports", "undo", "export", "locate", "evaluate", "sites", "transmitters")
FENCE = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def text_of(*pages):
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


def page_named(name):
    return next(page for page in PAGES if page.stem == name)


def command_lines(script):
    lines = script.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("radiofix ")]


def commands_under(group, prefix="radiofix"):
    for name, command in getattr(group, "commands", {}).items():
        if not command.hidden:
            yield f"{prefix} {name}"
            yield from commands_under(command, f"{prefix} {name}")


def options_of(command):
    return {name for each in command.params for name in (*each.opts, *each.secondary_opts) if name.startswith("--")}


def unmentioned(names, text):
    return [name for name in names if not re.search(rf"{re.escape(name)}(?![\w-])", text)]


def run_script(script):
    """Returns what the last command printed."""
    printed = ""
    for words in command_lines(script):
        if words[0] in OFFLINE:
            result = run_in_process(*(words[: words.index(">")] if ">" in words else words))
            assert result.code == 0, (words, result.err)
            printed = result.out
    return printed


@pytest.mark.parametrize("name", GUIDES)
def test_examples_run(name, simulated_office, tmp_path, monkeypatch):
    """A fence may be `json FILE` to save it, `json scan` or `json fix`, or `text output`, where `...` ends a line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RADIOFIX_DB", "docs.db")
    radiofix.write_scans(simulated_office.survey, "survey.jsonl")
    radiofix.write_scans(simulated_office.test, "scans.jsonl")
    if name == "README":
        Path("aps.csv").write_text("id,x_m,y_m\n00:00:5e:00:53:f0,4,3\n00:00:5e:00:53:f8,30,12\n", encoding="utf-8")
    if name == "methods":
        run_script("radiofix import depot survey.jsonl")
    fences, namespace, printed = FENCE.findall(text_of(page_named(name))), {}, ""
    assert fences
    for language, label, body in fences:
        if language == "sh":
            printed = run_script(body)
        elif language == "python":
            exec(compile(body, name, "exec"), namespace)
        elif label in ("scan", "fix"):
            msgspec.json.decode(body, type=getattr(radiofix, label.title()))
        elif label == "output":
            for shown, line in zip(body.splitlines(), printed.splitlines(), strict=True):
                assert line.startswith(shown.removesuffix("..."))
        elif label:
            Path(label).write_text(body, encoding="utf-8")


def test_the_example_module_answers():
    fences, namespace = FENCE.findall(text_of(page_named("modules"))), {}
    exec(next(body for language, _, body in fences if language == "python"), namespace)
    module = namespace["for_site"](radiofix.SiteMap("depot", None, {}))
    at_gate, elsewhere = module.locate(scans_of([{"extra": {"gate": "north"}}, {}]), radiofix.Options())
    assert (at_gate.position.y_m, elsewhere.status) == (40, "no_fix")


@each_page
def test_command_lines_use_real_commands_and_options(page):
    scripts = [body for language, _, body in FENCE.findall(text_of(page)) if language == "sh"]
    for words in command_lines("".join(scripts)):
        command, known, named = CLI, {"--help"} | options_of(CLI), False
        for word in words:
            if word in ("|", "&&", ";"):
                break
            if word in getattr(command, "commands", {}):
                command, named = command.commands[word], True
                known |= options_of(command)
            assert not word.startswith("--") or word.partition("=")[0] in known, (word, words)
        assert named or all(word.startswith("--") for word in words), words


def test_every_command_is_documented():
    commands = list(commands_under(CLI))
    assert "radiofix sites rename" in commands
    assert unmentioned(commands, text_of(*PAGES)) == []


@pytest.mark.parametrize("command", ["locate", "evaluate"])
def test_every_way_to_locate_is_documented(command):
    assert unmentioned(options_of(CLI.commands[command]), text_of(*PAGES)) == []


def test_every_public_name_reason_and_metric_is_documented():
    reasons = [f"`{reason.name.lower()}`" for reason in radiofix.Reason if reason]
    fields = [
        f"`{name}`" for each in (radiofix.Scan, radiofix.Fix, radiofix.Metrics) for name in each.__struct_fields__
    ]
    assert unmentioned([*radiofix.__all__, *reasons, *fields], text_of(*PAGES)) == []


def test_the_readme_lists_every_page():
    assert unmentioned([f"(docs/{page.name}" for page in PAGES[1:]], text_of(README)) == []


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", FENCE.sub("", text_of(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(target)), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path


@pytest.mark.parametrize("name", ["papers", "architecture", "contributing"])
def test_source_paths_exist(name):
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text_of(page_named(name)))
    assert paths
    assert [path for path in paths if not any((root / path).exists() for root in (ROOT, ROOT / "src/radiofix"))] == []
