"""Write the API reference to docs/api, from the docstrings of the modules that the manual shows."""

import importlib
import inspect
from pathlib import Path
from types import ModuleType

import pdoc.doc
import pdoc.render

MODULES = (
    "lungfeat",
    "lungfeat.transforms",
    "lungfeat.learn.ensembles",
    "lungfeat.learn.selectors",
    "lungfeat.learn.points",
    "lungfeat.studies.clinical",
)


def simplify(doc: pdoc.doc.Doc) -> None:
    """Leave out types, which NumPy spells out at great length, and members that have no docstring of ours."""
    if isinstance(doc, pdoc.doc.Function) and callable(doc.obj):
        function = doc.wrapped if hasattr(doc.wrapped, "__signature__") else doc.obj  # with its options
        doc.docstring, doc.decorators = inspect.cleandoc(function.__doc__ or ""), []
        parameters = inspect.signature(function).parameters.values()
        untyped = [each.replace(annotation=each.empty) for each in parameters]
        doc.signature = pdoc.doc._PrettySignature(untyped)
    if isinstance(doc, pdoc.doc.Class):
        doc.members = {
            name: member for name, member in doc.members.items() if name == "__init__" or _is_ours(member)
        }
    for member in getattr(doc, "members", {}).values():
        simplify(member)


def _is_ours(member: pdoc.doc.Doc) -> bool:
    if isinstance(member, pdoc.doc.Function):
        return bool(member.obj.__doc__) and str(getattr(member.obj, "__module__", "")).startswith("lungfeat")
    return bool(member.docstring)


def _loaded(name: str) -> ModuleType:
    """pdoc reads a module's namespace, where lazy exports are not until they are put there."""
    module = importlib.import_module(name)
    vars(module).update({each: getattr(module, each) for each in getattr(module, "__all__", ())})
    return module


def main() -> None:
    pdoc.render.configure(docformat="numpy", show_source=False, search=False)
    modules = {name: pdoc.doc.Module(_loaded(name)) for name in MODULES}
    for name, module in modules.items():
        simplify(module)
        page = Path(__file__).with_name("api") / f"{name.replace('.', '/')}.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(pdoc.render.html_module(module, modules), encoding="utf-8")


if __name__ == "__main__":
    main()
