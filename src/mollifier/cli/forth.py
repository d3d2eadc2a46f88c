"""`mollifier forth`."""

import argparse
import ast
import json
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

from mollifier import forth
from mollifier._runtime import outputs
from mollifier._runtime.progress import log
from mollifier._runtime.storage import is_model
from mollifier.cli._common import (
    Commands,
    Handler,
    add_command,
    add_group,
    add_learning_options,
    add_out,
    check_out,
    natural,
    place_for_interrupted,
    positive,
    say,
    say_json,
    seconds,
)
from mollifier.errors import MollifierError
from mollifier.forth._language.limits import Limits, flag
from mollifier.forth._training.settings import Settings

if TYPE_CHECKING:
    from mollifier.forth import Program, Sketch, SlotTable
    from mollifier.forth._sketch.module import PythonSketch

_TRACED_STEPS = 100_000
_CELLS_SHOWN = 16
_USUAL = "default: %(default)s"
_STACK_HELP = 'the input, bottom cell first, such as "2 1 3 3"; or Python arguments: "[2, 1], 3"'


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "forth", "Run Forth programs, and train the slots in sketches.")

    def command(name: str, run: Handler, subject: str) -> argparse.ArgumentParser:
        parser = add_command(group, name, run)
        parser.add_argument("path", type=Path, metavar=subject)
        _add_limits(parser, {"max_steps": _TRACED_STEPS} if name == "trace" else {})
        return parser

    command("run", _run, "PROGRAM_OR_MODEL").add_argument("--stack", default="", help=_STACK_HELP)
    _add_training_options(command("train", _train, "SKETCH"))

    parser = command("evaluate", _evaluate, "MODEL")
    parser.add_argument("--test", required=True, type=Path, metavar="F", help="examples to score")

    parser = command("explain", _explain, "MODEL")
    parser.add_argument("--code", action="store_true", help="print the program without slots")
    parser.add_argument(
        "--language", choices=["forth", "python"], help="of the code (default: the sketch's)"
    )

    parser = command("trace", _trace, "PROGRAM_OR_MODEL")
    parser.add_argument("--stack", default="", help=_STACK_HELP)
    add_out(parser, "F", "draw the counter: PNG, SVG or PDF")

    parser = command("invert", _invert, "PROGRAM_OR_MODEL")
    parser.add_argument("--stack", required=True, help='the input with ? for unknowns: "? 4 ?"')
    parser.add_argument("--output", required=True, help="the stack that the run should leave")
    parser.add_argument("--width", type=positive, metavar="N", help="look among 0 to N-1 only")
    add_learning_options(parser)


def _add_limits(parser: argparse.ArgumentParser, defaults: dict[str, int]) -> None:
    group = parser.add_argument_group("limits")
    for limit in fields(Limits):
        default = defaults.get(limit.name, limit.default)
        text = f"{limit.metadata['meaning']} (default: {default:,})"
        group.add_argument(flag(limit.name), type=positive, default=default, metavar="N", help=text)


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--train", required=True, type=Path, metavar="F", help="the examples to learn from")
    add("--valid", type=Path, metavar="F", help="examples that choose the model and when to stop")
    add_out(parser, "MODEL", "where to save the model", required=True)
    add("--width", type=positive, metavar="N", help="values that slots can observe and write")
    add("--epochs", type=positive, metavar="N", help="stop after this many epochs")
    add("--time", type=seconds, metavar="SECONDS", help="stop after about this long")
    add("--restarts", type=natural, default=Settings.restarts, metavar="N", help="after stalls")
    add("--learning-rate", type=float, default=Settings.learning_rate, metavar="RATE", help=_USUAL)
    add("--batch-size", type=positive, default=Settings.batch_size, metavar="N", help=_USUAL)
    add(
        "--search",
        choices=["auto", "off", "only"],
        default="auto",
        help="exact search beside gradients",
    )
    add("--no-order", dest="order", action="store_false", help="learn tables, never comparisons")
    add("--resume", action="store_true", help="go on from MODEL.checkpoint")
    add_learning_options(parser)
    add = parser.add_argument_group("the thesis's machine").add_argument
    add("--engine", choices=["fast", "reference"], default="fast", help="default: fast")
    add("--no-symbolic", action="store_true", help="turn symbolic execution off")
    add("--no-interpolation", action="store_true", help="turn branch interpolation off")
    add("--sharpen", action="store_true", help="square the counter and the pointers at each step")


def _run(options: argparse.Namespace) -> None:
    """Run a program or a trained model exactly, and print the stack that it leaves."""
    model = _whole_numbers_only(options) or _program_or_model(options)
    signature, is_python = model._signature, bool(model._signature) or _is_python(model)
    given = _given(model, options.stack, "--stack")
    if not is_python:
        stack = model.run(given)
        say_json({"stack": stack}) if options.json else say(_spaced(stack))
        return
    if _is_python(model):
        result, signature = model.run(*given), None if model._interpreted else signature
    else:
        assert signature is not None
        result = signature.value(model.run(signature.stack(given)))
    if not options.json:
        say(repr(result))
    elif signature and signature.result.can_hold(result):
        say_json({"stack": [*map(int, signature.output(result))], "result": result})
    else:
        say_json({"result": _jsonable(result)})


def _whole_numbers_only(options: argparse.Namespace) -> "Program | None":
    """A Python file as a compiled program, if that serves this run. It needs no PyTorch."""
    from mollifier.forth._exact.program import PythonProgram

    if options.path.suffix != ".py" or is_model(options.path):
        return None
    sys.set_int_max_str_digits(0)
    program = PythonProgram.from_file(options.path, limits=_limits(options))
    if program._refusal or program._signature.may_end:
        return None
    given = _given(program, options.stack, "--stack")
    return None if program._signature.is_exceeded_by(given) else program


def _train(options: argparse.Namespace) -> int:
    """Train a sketch's slots on examples of input and output stacks."""
    check_out(options, outputs.FORTH_MODEL)
    sketch = forth.Sketch.from_file(options.path, width=options.width, limits=_limits(options))
    examples = _examples(sketch, options.train)
    valid = _examples(sketch, options.valid) if options.valid else None
    try:
        training = forth.train(
            sketch,
            examples,
            valid=valid,
            settings=Settings(**_picked(options, Settings)),
            reference=_reference(options),
            threads=options.threads,
            device=options.device,
            checkpoint=f"{options.out}.checkpoint",
            resume=options.resume,
        )
    except KeyboardInterrupt:
        if not sketch.trained:
            raise
        options.out = place_for_interrupted(options.out)
        sketch.save(options.out, force=options.force)
        log.info("Interrupted. The best model so far is in %s; --resume goes on.", options.out)
        return 130
    sketch.save(options.out, force=options.force)
    unseen = sum(len(table.unseen or ()) for table in forth.explain(sketch).slots if not table.rule)
    if unseen:
        log.info("Training never saw %d of the slots' inputs; `forth explain` marks them.", unseen)
    if options.json:
        say_json(asdict(training) | {"width": len(sketch.values), "unseen": unseen})
    else:
        say(f"{training}\nSaved the model as {options.out}.")
    return 0


def _reference(options: argparse.Namespace) -> "forth.Reference | None":
    if options.engine == "reference":
        return forth.Reference(
            symbolic=not options.no_symbolic,
            interpolate=not options.no_interpolation,
            sharpen=options.sharpen,
        )
    if options.no_symbolic or options.no_interpolation or options.sharpen:
        raise MollifierError("the switches of the thesis's machine need --engine reference.")
    return None


def _evaluate(options: argparse.Namespace) -> None:
    """Run a model exactly on examples, and say how much is right."""
    model = _program_or_model(options)
    accuracy = forth.evaluate(model, _examples(model, options.test))
    if options.json:
        say_json(asdict(accuracy))
    else:
        say(accuracy)


def _explain(options: argparse.Namespace) -> None:
    """Show the table or rule that each slot has learned, or print the model as plain code."""
    model = _program_or_model(options)
    if options.code or options.language:
        code = forth.export(
            model, language=options.language or ("python" if _is_python(model) else "forth")
        )
        say_json({"code": code}) if options.json else say(code.rstrip())
    elif options.json:
        say_json({"slots": [_table_json(table) for table in forth.explain(model).slots]})
    else:
        say(forth.explain(model))


def _table_json(table: "SlotTable") -> dict[str, Any]:
    unseen = table.unseen
    rows = [
        {"input": key, "decision": decision, "seen": None if unseen is None else key not in unseen}
        for key, decision in table.decisions.items()
    ]
    about = {
        key: getattr(table, key)
        for key in ("name", "source", "line", "observes", "problem", "rule")
    }
    return about | {
        "table": rows,
        "unseen": None if unseen is None else [key for key in table.decisions if key in unseen],
    }


def _trace(options: argparse.Namespace) -> None:
    """Show both stacks after each step of an exact run."""
    model = _program_or_model(options)
    stack = _given(model, options.stack, "--stack")
    if options.out:
        check_out(options, outputs.PICTURE)
        forth.draw_trace(model, stack, options.out, force=options.force)
    steps = enumerate(forth.trace(model, stack), 1)
    if options.json:
        deque(
            forth.trace(model, stack), 0
        )  # Any error comes now, and not halfway through the list.
        print("[", end="")
        for number, step in steps:
            print(",\n" * (number > 1) + json.dumps({"step": number, **step._asdict()}), end="")
        print("]")
        return
    say(f"{'step':>6}  {'line':>4}  {'word':<16}  data stack | return stack")
    for number, step in steps:
        word = step.word if len(step.word) <= 16 else step.word[:15] + "…"
        say(f"{number:>6}  {step.line:>4}  {word:<16}  {_top(step.stack)} | {_top(step.returns)}")


def _invert(options: argparse.Namespace) -> int:
    """Find an input that gives a wanted output. Exits with status 1 if none is found."""
    model = _program_or_model(options)
    stack, output = (
        _given(model, options.stack, "--stack", unknowns=True),
        _given(model, options.output, "--output"),
    )
    if model._signature and len(output) == 1:
        [output] = output
    found = forth.invert(
        model,
        stack,
        output,
        width=options.width,
        seed=options.seed,
        threads=options.threads,
        device=options.device,
    )
    if found is None:
        log.info("No input was found that gives that output. --width sets where to look.")
    if options.json:
        say_json({"stack": found})
    elif found is not None:
        say(", ".join(map(str, found)) if model._signature else _spaced(found))
    return int(found is None)


def _program_or_model(options: argparse.Namespace) -> "Program | Sketch":
    sys.set_int_max_str_digits(0)  # `max_bits` bounds the numbers that a run can leave.
    if is_model(options.path):
        return forth.Sketch.load(options.path, limits=_limits(options))
    if options.path.suffix == ".py":
        sketch = forth.Sketch.from_file(options.path, limits=_limits(options))
        sketch._refuse_holes()
        return sketch
    return forth.Program.from_file(options.path, limits=_limits(options))


def _limits(options: argparse.Namespace) -> Limits:
    return Limits(**_picked(options, Limits))


def _picked(options: argparse.Namespace, settings: type[Limits | Settings]) -> dict[str, Any]:
    return {field.name: getattr(options, field.name) for field in fields(settings)}


def _examples(model: "Program | Sketch", path: Path) -> "list[forth.Example]":
    from mollifier.forth._examples import read_calls

    if not _is_python(model):
        return forth.read_examples(path)
    return read_calls(path, model._script.entry)


def _is_python(model: "Program | Sketch") -> "TypeGuard[PythonSketch]":
    return hasattr(type(model), "_script")


def _jsonable(value: Any) -> Any:
    """A result with lists for sets and the like, and text for keys that JSON cannot have."""
    if isinstance(value, dict):
        return {str(k) if isinstance(k, tuple) else k: _jsonable(v) for k, v in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    return [*map(_jsonable, value)] if isinstance(value, Iterable) else repr(value)


def _given(
    model: "Program | Sketch", text: str, option: str, *, unknowns: bool = False
) -> list[Any]:
    """A stack or, for a Python sketch, values with commas between them."""
    from mollifier.forth._examples import parse_cell, split_stack

    if not model._signature and not _is_python(model):
        return [None if unknowns and w == "?" else parse_cell(w, option) for w in split_stack(text)]
    try:
        return list(ast.literal_eval(f"[{text.replace('?', 'None') if unknowns else text}]"))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise MollifierError(
            f'{option}: found {text!r:.60}. This sketch takes Python values, such as "[2, 1], 3" '
            "or, for text, \"'two words'\"."
        ) from None


def _spaced(cells: Sequence[int]) -> str:
    return " ".join(map(str, cells))


def _top(cells: Sequence[int]) -> str:
    return "… " * (len(cells) > _CELLS_SHOWN) + _spaced(cells[-_CELLS_SHOWN:])
