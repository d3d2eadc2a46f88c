"""mollifier beside its peers, on the same data, threads and metric.

Writes each part's table into docs/performance.md, and draws accuracy against time. The peers run
in an environment of their own, which is made if it is missing. Times leave out start-up.

small    Time to reach the validation MRR at which PyKEEN's ComplEx ends.
large    Training and ranking, against one epoch of PyKEEN's ComplEx against all entities.
sort     Learning to sort, against DeepProbLog.
ranking  Our MRR against PyKEEN's realistic rank, on the same scores.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

import _epoch
import _race
import _ranks
import _sorting
from _bench import ROOT, Bench, peers_python

# The last imports large libraries, whose memory a later child process would count as its own.
PARTS = ("small", "large", "sort", "ranking")


def publish(part: str, lines: Iterable[str], page: Path) -> None:
    """Print a part's results, and put them between its two marks in the page."""
    text = "\n".join(lines)
    print(text, end="\n\n", flush=True)
    block = re.compile(rf"(?s)(?<=<!-- {part} -->\n).*(?=<!-- end {part} -->)")
    page.write_text(block.sub(lambda _: f"\n{text}\n\n", page.read_text("utf-8")), "utf-8")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--small", nargs="+", default=["kinship", "umls"], metavar="DATA")
    parser.add_argument("--large", default="wn18rr", metavar="DATA")
    parser.add_argument("--times", nargs="*", type=float, default=[1, 2, 3, 6], metavar="SECONDS")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "performance.md")
    parser.add_argument("--environment", type=Path, default=ROOT / ".venv-peers")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        python = peers_python(options.environment)
        bench = Bench(python, Path(folder) / "model.mollifier", options.threads, options.seeds)
        bench.train("nations")  # Compiles our kernels, which happens only once.
        if "small" in options.parts:
            races = {data: _race.race(bench, data, options.times) for data in options.small}
            publish("small", _race.report(races), options.page)
        if "large" in options.parts:
            publish("large", _epoch.report(bench, options.large), options.page)
        if "sort" in options.parts:
            publish("sort", _sorting.report(bench), options.page)
        if "ranking" in options.parts:
            publish("ranking", _ranks.report(bench, options.small), options.page)
    if "small" in options.parts:
        _race.plot(races, options.page.with_name("peers.png"))


if __name__ == "__main__":
    main()
