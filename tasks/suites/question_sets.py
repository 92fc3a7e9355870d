"""The published sets of questions. Each is a suite, followed by what reads one of its records.

They are HotpotQA (Yang et al., 2018), 2WikiMultihopQA (Ho et al., 2020), MuSiQue (Trivedi et al., 2022), FEVER (Thorne
et al., 2018), TriviaQA (Joshi et al., 2017), GSM8K (Cobbe et al., 2021), StrategyQA (Geva et al., 2021), two tasks of
BIG-bench (Srivastava et al., 2022), questions on the 2023 State of the Union address (Xu et al., 2023), and ParallelQA
(Kim et al., 2024).
"""

import html
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.loaders.own import own_file
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.tasks.suites.published import checked, on_hub, on_web, pooled, read_each, read_tasks
from planfirst.tools.corpus import Page, split_sentences
from planfirst.tools.documents import documents

_FEVER_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-COLON-": ":", "``": '"', "''": '"'}

_STRATEGYQA_URL = "https://raw.githubusercontent.com/eladsegal/strategyqa/main/data/strategyqa/dev.json"

_BIG_BENCH_URL = "https://raw.githubusercontent.com/google/BIG-bench/main/bigbench/benchmark_tasks/{}/task.json"

_REWOO_URL = "https://raw.githubusercontent.com/billxbf/ReWOO/main/data/"
_SOTU_QUESTIONS, _SOTU_SPEECH = "SOTU_QA.csv", "state_of_the_union.txt"

_PARALLELQA_URL = "https://raw.githubusercontent.com/SqueezeAILab/LLMCompiler/main/datasets/parallelqa_dataset.json"


def hotpotqa(draw: Draw, *, path: Path | None = None) -> Suite:
    """Two-hop Wikipedia questions (distractor dev set). All their paragraphs are pooled as the corpus."""
    path = path or on_hub("hotpotqa", "hotpotqa/hotpot_qa", "distractor/validation-00000-of-00001.parquet")
    read = read_each(path, "HotpotQA", lambda _, record: (_hotpotqa_task(record), list(_hotpotqa_pages(record))))
    corpus = pooled(page for _, pages in read for page in pages)
    return Suite([task for task, _ in read], "em", built_in_examples("multihop"), shots=4, corpus=corpus)


def _hotpotqa_task(record: dict[str, Any]) -> Task:
    columns: dict[str, str] = {name: record[name] for name in ("type", "level") if name in record}
    return checked(Task(record.get("_id") or record["id"], record["question"], (record["answer"],), columns))


def _hotpotqa_pages(record: dict[str, Any]) -> Iterator[Page]:
    """In the official layout or the hub's."""
    context = record["context"]
    context = json.loads(context) if isinstance(context, str) else context  # some Parquet copies keep it as JSON
    pairs = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
    return (Page(html.unescape(title), tuple(sentences)) for title, sentences in pairs)


def twowiki(draw: Draw, *, path: Path | None = None) -> Suite:
    """Questions that join up to four Wikipedia pages (dev set). Their paragraphs are pooled as the corpus."""
    path = path or on_hub("2wikimultihopqa", "xanhho/2WikiMultihopQA", "dev.parquet")
    return replace(hotpotqa(draw, path=path), max_steps=10)  # it is laid out like HotpotQA


def musique(draw: Draw, *, path: Path | None = None) -> Suite:
    """Questions of two to four hops (answerable dev set). All their paragraphs are pooled as the corpus."""
    path = path or on_hub("musique", "dgslibisey/MuSiQue", "musique_ans_v1.0_dev.jsonl")
    read = read_each(path, "MuSiQue", lambda _, record: (_musique_task(record), _musique_paragraphs(record)))
    paragraphs = dict.fromkeys(paragraph for _, each in read for paragraph in each)
    corpus = pooled(Page(title, split_sentences(text)) for title, text in paragraphs)
    return Suite(
        [task for task, _ in read if task], "em", built_in_examples("multihop"), shots=4, max_steps=10, corpus=corpus
    )


def _musique_task(record: Any) -> Task | None:
    if not record.get("answerable", True):
        return None
    answers = (record["answer"], *record.get("answer_aliases", ()))
    hops = len(record["question_decomposition"])
    return checked(Task(record["id"], record["question"], answers, {"hops": str(hops)}))


def _musique_paragraphs(record: Any) -> list[tuple[str, str]]:
    return [(paragraph["title"], paragraph["paragraph_text"]) for paragraph in record["paragraphs"]]


def fever(draw: Draw, *, path: Path | None = None, pages: Path | None = None) -> Suite:
    """Claims to check, against live Wikipedia or against pages= in FEVER's own layout."""
    path = path or on_web("fever", "https://fever.ai/download/fever/paper_dev.jsonl")
    tasks = read_tasks(path, "FEVER", _fever_task)
    return Suite(
        tasks,
        "choice:of=SUPPORTS+REFUTES+NOT ENOUGH INFO",
        built_in_examples("fever"),
        "The question is a claim. Answer SUPPORTS, REFUTES or NOT ENOUGH INFO, by what the evidence shows.",
        max_steps=5,
        corpus=pooled(read_each(pages, "FEVER's wiki pages", _fever_page)) if pages else None,
        tools=("wikipedia",),
    )


def _fever_task(number: int, record: Any) -> Task:
    return Task(str(record["id"]), record["claim"], (record["label"],), {"label": record["label"]})


def _fever_page(number: int, record: Any) -> Page:
    sentences = re.split(r"(?<= \.) ", record["text"])
    return Page(_untokenised(record["id"].replace("_", " ")), tuple(map(_untokenised, sentences)))


def _untokenised(text: str) -> str:
    for escape, sign in _FEVER_ESCAPES.items():
        text = text.replace(escape, sign)
    return unicodedata.normalize("NFC", re.sub(r"(?<=[(\[]) | (?=[.,;:)\]]|'s\b)", "", text))


def triviaqa(draw: Draw, *, path: Path | None = None) -> Suite:
    """Trivia questions with aliases (validation set), answered from live Wikipedia."""
    path = path or on_hub("triviaqa", "mandarjoshi/trivia_qa", "rc.nocontext/validation-00000-of-00001.parquet")
    return Suite(
        read_tasks(path, "TriviaQA", _triviaqa_task), "em", built_in_examples("multihop"), shots=4, tools=("wikipedia",)
    )


def _triviaqa_task(number: int, record: Any) -> Task:
    """In the hub's layout. A question's id repeats there, so rows are numbered."""
    return Task(str(number), record["question"], (record["answer"]["value"], *record["answer"]["aliases"]))


def gsm8k(draw: Draw, *, path: Path | None = None) -> Suite:
    """School arithmetic in words (test set), with the calculator."""
    path = path or on_hub("gsm8k", "openai/gsm8k", "main/test-00000-of-00001.parquet")
    tasks = read_tasks(path, "GSM8K", _gsm8k_task)
    return Suite(tasks, "numeric", built_in_examples("gsm8k"), "Answer with a number.", 10, tools=("calculator",))


def _gsm8k_task(number: int, record: Any) -> Task:
    return Task(str(number), record["question"], (record["answer"].rsplit("####", 1)[1].strip(),))


def strategyqa(draw: Draw, *, path: Path | None = None) -> Suite:
    """Yes-or-no questions whose steps are left unsaid (dev set), answered from live Wikipedia."""
    tasks = read_tasks(path or on_web("strategyqa", _STRATEGYQA_URL), "StrategyQA", _strategyqa_task)
    examples = built_in_examples("strategyqa")
    return Suite(tasks, "choice", examples, "Answer yes or no.", tools=("wikipedia", "calculator"))


def _strategyqa_task(number: int, record: Any) -> Task:
    return Task(record["qid"], record["question"], ({True: "yes", False: "no"}.get(record["answer"], ""),))


def sports(draw: Draw, *, path: Path | None = None) -> Suite:
    """Is a sentence about a sportsperson plausible? Answered from live Wikipedia."""
    path = path or on_web("sports", _BIG_BENCH_URL.format("sports_understanding"))
    tasks = read_tasks(path, "sports understanding", _sports_task)
    instructions = "The question is a sentence about sport. Answer plausible or implausible."
    examples = built_in_examples("sports")
    return Suite(tasks, "choice:of=plausible+implausible", examples, instructions, 5, tools=("wikipedia",))


def physics(draw: Draw, *, path: Path | None = None) -> Suite:
    """School physics problems, with the calculator. Each question is told the unit to answer in."""
    tasks = read_tasks(
        path or on_web("physics", _BIG_BENCH_URL.format("physics_questions")), "physics questions", _physics_task
    )
    examples = built_in_examples("physics")
    return Suite(tasks, "numeric:tolerance=0.01", examples, "Answer with a number.", 10, tools=("calculator",))


def _sports_task(number: int, record: Any) -> Task:
    return Task(str(number), record["input"], (max(record["target_scores"], key=record["target_scores"].get),))


def _physics_task(number: int, record: Any) -> Task | None:
    if not record["input"]:  # the first is empty
        return None
    unit = record["target"][0].split()[1]
    answers = tuple(target for target in record["target"] if target.split()[1] == unit)
    return Task(str(number), f"{record['input']} (Answer in {unit}.)", answers)


def sotu(draw: Draw, *, path: Path | None = None) -> Suite:
    """Questions on one speech. path= is the folder of SOTU_QA.csv and state_of_the_union.txt."""
    if path is None:
        questions = on_web("sotu", f"{_REWOO_URL}SOTU/{_SOTU_QUESTIONS}")
        speech = on_web("sotu", f"{_REWOO_URL}docs/{_SOTU_SPEECH}")
    else:
        questions = path / _SOTU_QUESTIONS if path.is_dir() else path
        speech = questions.with_name(_SOTU_SPEECH)
    # The gold answers are whole sentences, which exact match would never reward.
    return replace(
        own_file(questions),
        scorer="f1",
        examples=built_in_examples("speech"),
        instructions="Answer in one sentence.",
        corpus=documents(speech),
        tools=("calculator",),
    )


def parallelqa(draw: Draw, *, path: Path | None = None) -> Suite:
    """Arithmetic on several figures that can be fetched at once, from live Wikipedia."""
    tasks = read_tasks(path or on_web("parallelqa", _PARALLELQA_URL), "ParallelQA", _parallelqa_task)
    # Wikipedia's figures drift, so a number within a tenth counts.
    examples = built_in_examples("parallelqa")
    return Suite(tasks, "numeric:tolerance=0.1", examples, max_steps=14, tools=("wikipedia", "calculator"))


def _parallelqa_task(number: int, record: Any) -> Task:
    answer = "" if record["answer"] is None else str(record["answer"])
    return Task(str(record["id"]), record["question"], (answer,), {"branch": str(record.get("branch", ""))})
