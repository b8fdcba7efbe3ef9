"""Write api.md from the docstrings. A test checks that it is up to date.

python docs/write_api.py
"""

import inspect
import re
import textwrap
from collections import defaultdict
from pathlib import Path

import fastclf
from fastclf.estimators.classifier import Classifier
from fastclf.models.detector.boxes import Box

PAGE = Path(__file__).with_name("api.md")


def signature(name, function):
    """Without types, which the docstring gives."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def described(docstring):
    """From NumPy style to Markdown."""
    introduction, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring + "\n", flags=re.MULTILINE)
    blocks = [introduction.split(">>>")[0].strip()]
    for title, text in zip(parts[::2], parts[1::2], strict=True):
        if title == "Examples":
            blocks.append(f"```pycon\n{text.strip().replace('<BLANKLINE>', '')}\n```")
        elif title == "Parameters":
            entries = re.findall(r"^(\S.*?)(?: : (.*))?\n((?: +.*\n)*)", re.sub(r",\n(?=\S)", ", ", text), re.MULTILINE)
            items = (
                f"`{name}`" + f" ({kind})" * bool(kind) + f": {' '.join(more.split())}" * bool(more)
                for name, kind, more in entries
            )
            blocks.append("\n".join(f"- {item}" for item in items))
        else:
            lines = (" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", text.strip()))
            blocks.append(f"{title}: {'; '.join(lines)}")
    return re.sub(r"(?<!`)``(?!`)", "`", "\n\n".join(blocks))


def members(kind):
    """The documented public methods and properties that are ours."""
    for name, member in inspect.getmembers(kind):
        function = inspect.unwrap(member.fget if isinstance(member, property) else getattr(member, "__func__", member))
        if inspect.isfunction(function) and function.__module__.startswith("fastclf.") and name[0] != "_":
            yield (
                name,
                function,
                name if isinstance(member, property) else signature(name, member),
                inspect.getdoc(member),
            )


def listed(kind, homes):
    """`homes` has the class under which each function was first described. It is only named again."""
    items, known = [], defaultdict(list)
    for name, function, heading, docstring in members(kind):
        if homes.setdefault(function, kind) is not kind:
            known[homes[function]].append(f"`{name}`")
        else:
            items.append(f"`{heading}`" + f": {described((docstring or '').split('Examples')[0])}" * bool(docstring))
    items += [f"As in `{home.__name__}`: {', '.join(names)}" for home, names in known.items() if home is not Classifier]
    return "\n".join(f"- {textwrap.indent(item, '  ').lstrip()}" for item in items)


def entry(name, thing, homes):
    call = textwrap.fill(signature(name, thing), 116, subsequent_indent="    ", break_on_hyphens=False)
    parts = [f"### {name}", f"```text\n{call}\n```", described(inspect.getdoc(thing) or "")]
    return "\n\n".join(filter(None, [*parts, listed(thing, homes) if isinstance(thing, type) else ""]))


def page():
    names = [name for name in dir(fastclf) if callable(getattr(fastclf, name))]
    homes = {}
    parts = [
        "# API reference",
        "`python docs/write_api.py` writes this page from the docstrings.",
        "## Every classifier",
        listed(Classifier, homes),
        "## fastclf",
        *(entry(name, getattr(fastclf, name), homes) for name in names),
        entry("Box", Box, homes),
    ]
    for module in (fastclf.metrics, fastclf.distributions, fastclf.report):
        parts += [f"## {module.__name__}", *(entry(name, getattr(module, name), homes) for name in module.__all__)]
    errors = inspect.getmembers(fastclf.errors, lambda each: isinstance(each, type) and issubclass(each, Exception))
    parts += ["## fastclf.errors", "\n".join(f"- `{name}`: {kind.__doc__.splitlines()[0]}" for name, kind in errors)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
