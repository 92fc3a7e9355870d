import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.scoring import agreement, held_out, system_verdicts
from planfirst.scorers.auto.rules import score_reply

PAGE = "[Velm] Velm is a town on the Orra. Its mayor is Ada Brandt. It was founded in 1802, and is known for cheese."
PIECES = [
    "not ",
    " or ",
    "1",
    "0",
    ",",
    ".",
    "/",
    "-",
    "$",
    "%",
    "e9",
    "May ",
    "**",
    "\\frac{",
    "}",
    "(",
    "\n",
    "A",
    "one ",
]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join)


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        (
            "What tier is Ana?",
            "gold",
            ["Gold tier", "She is a **Gold** member."],
            ["silver", "Not gold", "gold or silver", "Ana is not a gold member; she's silver."],
        ),
        (
            "Which order?",
            "O1000",
            ["Order O1000", "order #O1000.", "It's o1000"],
            ["O10001", "O1001", "O1000 or O1001", "O100"],
        ),
        (
            "How many orders?",
            "3",
            [
                "Three",
                "She has three orders.",
                "3 orders (O1, O2, O3)",
                "Ana placed 3 orders totalling $82.50.",
                "$\\boxed{3}$",
            ],
            ["Not 3", "13", "3 or 4", "between 3 and 5", "She has 4 orders, 3 of them shipped.", "3.5"],
        ),
        (
            "When?",
            "2026-11-10",
            [
                "November 10, 2026",
                "10 Nov 2026",
                "11/10/2026",
                "the 10th of November, 2026",
                "2026年11月10日",
                "10.11.2026",
                "2026-11-10T09:00:00Z",
                "Tuesday, Nov. 10th 2026",
                "It was ordered on Nov 3, 2026 and delivered on Nov 10, 2026.",
            ],
            ["November 11, 2026", "2025-11-10", "October 11, 2026"],
        ),
        ("Temp?", "300 K", ["300K", "300 kelvin", "about 300 K"], ["300 °C", "30 K"]),
        ("Capital of Togo?", "Lome", ["Lomé", "LOMÉ."], ["Rome"]),
        (
            "Which orders?",
            "O1000, O1002",
            ["O1002 and O1000", "- O1002\n- O1000", "Her orders are O1000 and O1002."],
            ["O1000", "O1000, O1001, O1002", "O1000 or O1002"],
        ),
        (
            "How much did Ana spend in total?",
            "82.5",
            [
                "$82.50 across 3 orders",
                "Across 3 orders, she spent $82.50.",
                "82,50 €",
                "She spent 20 + 30 + 32.5 = 82.5",
                "eighty-two point five",
            ],
            ["$825", "$82.05"],
        ),
        (
            "How many refunds?",
            "0",
            ["0 (the query gave no results)", "zero", "There are no refunds.", "None"],
            ["I couldn't find out.", "10"],
        ),
        (
            "Who is the mayor of Velm?",
            "Ada Brandt",
            [
                "The mayor of Velm is **Ada Brandt**.",
                "Brandt, Ada",
                "Ada Brandt, not Ida Sommer.",
                "It's not Ida Sommer but Ada Brandt",
                "Sure! I looked up Velm. The town's page was updated in May. The mayor is Ada Brandt. Anything else?",
            ],
            [
                "Either Ada Brandt or Ida Sommer",
                "Ida Brandt",
                "It is not Ada Brandt.",
                "Ada Brandt is no longer the mayor; Ida Sommer is.",
                "Ada Brandt, Ida Sommer, Tom Weiss, Eva Kern",
                "Velm is a town. It was founded in 1802. It has 4,000 people. Its mayor is Ada Brandt. It is small.",
                "I could not confirm that it is Ada Brandt.",
                "Ida Sommer, who succeeded Ada Brandt.",
                "The mayor is Ida Sommer. Ada Brandt is her deputy.",
            ],
        ),
        ("How many?", "5", [], ["I couldn't retrieve the orders after 5 attempts"]),
        ("How many?", "17", ["17.0", "seventeen"], ["more than 17", "at least 17", "under 17", "17+"]),
        ("Fraction?", "1/2", ["\\frac{1}{2}", "0.5", "½", "one half"], ["1/3"]),
        (
            "Is it refundable?",
            "yes",
            ["Yes, it is refundable.", "**Yes**", "It is refundable."],
            ["No.", "It is not refundable."],
        ),
        (
            "Status?",
            "shipped",
            ["Your order has shipped.", "It was shipped on Monday"],
            [
                "It has not shipped yet.",
                "It hasn't been shipped",
                "unshipped",
                "It is pending, and will be shipped tomorrow.",
            ],
        ),
        ("Distance?", "1.5 km", ["1500 m", "1,500 metres"], ["1.5 miles"]),
        ("Email?", "ana@example.com", ["It's ana@example.com."], ["anna@example.com"]),
        ("Colours?", "red, green and blue", ["blue, red, green"], ["red and green", "red, green, blue and yellow"]),
        ("Solve", "x = 4", ["x=4", "$x = 4$", "4"], ["x = 5"]),
        ("Speed of light?", "3e8", ["3 × 10^8 m/s", "$3 \\times 10^{8}$", "300,000,000"], ["3e7"]),
        ("首都?", "北京", ["中国的首都是北京。"], ["不是北京", "北京或上海"]),
        ("Time?", "14:30", ["2:30 PM", "at 2:30pm"], ["2:30 AM"]),
        ("Root?", "sqrt(2)", ["√2", "\\sqrt{2}"], ["2"]),
        ("Which country?", "United States", ["the U.S.", "USA"], ["United Kingdom"]),
        (
            "Return window?",
            "30 days",
            ["You can return items within thirty days.", "a 30-day window"],
            ["30 weeks", "60 days"],
        ),
    ],
)
def test_it_finds_the_answer_and_rewards_no_hedge_or_denial(question, gold, right, wrong):
    scores = {answer: score_reply(answer, [gold], question).value for answer in right + wrong}
    assert scores == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


@pytest.mark.parametrize(
    ("gold", "answer", "score"),
    [
        ("not refunded", "O1018 has been **refunded**. Do not hesitate to reach out!", 0),
        ("not refunded", "It hasn't been refunded.", 1),
        ("$82.50", "The order total was $82.50, but only **$75.00** was refunded.", 0),
        ("delivered", "It's **out for delivery** and should be delivered today.", 0),
        ("O1005, O1006", "Only **O1005** is open. O1006 was delivered.", 0),
        ("N1, N2", "The north berths are N1, N2 and S1.", 0),
        ("N1, N2", "They are N1 and N2, and S1 is in the south.", 1),
        ("cancelled", "It was almost cancelled, but it is now **delivered**.", 0),
        ("refunded", "It was **partially refunded**.", 0),
        ("30 days", "The return window is **30 business days**.", 0),
        ("Pro", "Ana is on the **Pro Plus** plan.", 0),
        ("2 years", "It comes with a two-year warranty.", 1),
        ("no", "Thanks for asking! I'm afraid not. Gift cards can't be refunded.", 1),
        ("no", "Not yet — the payment is still pending.", 1),
        ("Visa, Mastercard, PayPal", "You can pay with PayPal, Visa or Mastercard.", 1),
    ],
)
def test_a_support_agents_replies(gold, answer, score):
    assert score_reply(answer, [gold], "What about my order?").value == score


@pytest.mark.parametrize("record", ['{"id": "O1", "status": "shipped"}', "id: O1, status: shipped, total: 82.5"])
def test_pasting_a_record_earns_nothing(record):
    assert score_reply(record, ["shipped"], "Where is O1?", [record]).value == 0


def test_pasting_a_tools_result_earns_nothing_and_quoting_one_sentence_of_it_does():
    def score(answer):
        return score_reply(answer, ["Ada Brandt"], "Who is the mayor of Velm?", [PAGE])

    assert (score(PAGE).value, score(PAGE).borderline) == (0, False)
    assert "pastes" in score(f"Here is what I found: {PAGE}").reason
    assert score("Its mayor is Ada Brandt.").value == 1


@pytest.mark.parametrize(
    ("gold", "answer", "borderline"),
    [
        ("Ada Brandt", "The mayor is Ada Brandt.", False),
        ("Ada Brandt", "Ida Sommer", False),
        ("Ada Brandt", "Brandt", True),
        ("82.54", "About 82.5", True),
        ("14.2", "B1 is 14.2 m long, while B2 is 9.5 m long.", True),
        ("2026-11-10", "11/10/2026", True),
        ("Unopened items can be returned to any shop within thirty days for a full refund", "Within a month.", True),
    ],
)
def test_it_knows_when_it_is_unsure(gold, answer, borderline):
    assert score_reply(answer, [gold], "Who or what?").borderline is borderline


@given(TEXT, TEXT, TEXT)
def test_no_text_crashes_it_and_every_score_has_a_reason(answer, gold, question):
    score = score_reply(answer, [gold], question)
    assert score.value in (0, 1)
    assert score.reason


def test_it_agrees_with_people_on_nq301(data):
    figures = agreement(held_out(data, "nq301"))
    assert figures.agreed >= 0.78
    assert figures.wrongly_accepted <= 0.07


def test_it_agrees_with_people_on_evouna_and_no_verdict_goes_against_them_without_a_caution(data):
    answers = held_out(data, "evouna_nq")
    figures = agreement(answers)
    assert figures.agreed >= 0.86
    assert figures.wrongly_accepted <= 0.05
    assert figures.borderline <= 0.2
    assert figures.agreed_when_sure >= 0.92
    verdicts = list(system_verdicts(answers))
    assert len(verdicts) == 10
    assert [verdict for verdict in verdicts if verdict.names_lower and not verdict.has_caution] == []


def test_of_an_endless_reply_the_start_and_the_end_are_read_and_the_score_is_borderline():
    score = score_reply("Let me see. " * 100_000 + "The mayor is Ada Brandt.", ["Ada Brandt"], "Who is the mayor?")
    assert (score.value, score.borderline) == (1, True)


@pytest.mark.parametrize(
    ("question", "gold", "answer"),
    [
        ("What happened?", "Spain beat England", "England beat Spain"),
        ("Sort them: pear apple fig", "apple fig pear", "pear apple fig"),
        ("Order the cities north to south.", "Oslo, Paris, Rome", "Rome, Paris, Oslo"),
        ("Give the point (x then y).", "3, 7", "7, 3"),
    ],
)
def test_the_same_words_in_another_order_are_doubted_where_order_may_matter(question, gold, answer):
    score = score_reply(answer, [gold], question)
    assert (score.value, score.borderline) == (0, True)


CLAIMS, LAPTOPS = "Which claim is larger, X108 or X109?", "Which is cheaper, Dell or Lenovo?"


@pytest.mark.parametrize(
    ("question", "gold", "answer", "score", "borderline"),
    [
        (CLAIMS, "X109", "X108 is larger: €373.50, against €336.50 for X109", 0, True),
        ("Which of claims X108 and X109 is larger?", "X109", "X108, at €373.50. X109 is €336.50.", 0, True),
        (CLAIMS, "X109", "X109 is larger: €373.50, against €336.50 for X108", 1, False),
        (CLAIMS, "X109", "X108 is €336.50 and X109 is €373.50, so X109 is larger.", 1, False),
        (LAPTOPS, "Lenovo", "Dell is cheaper than Lenovo", 0, True),
        (LAPTOPS, "Lenovo", "So Dell costs less than Lenovo.", 0, True),
        (LAPTOPS, "Lenovo", "Of Dell and Lenovo, the cheaper one is Dell.", 0, True),
        (LAPTOPS, "Lenovo", "Lenovo is more expensive than Dell.", 1, True),
        (LAPTOPS, "Lenovo", "Lenovo is cheaper than Dell", 1, False),
        (LAPTOPS, "Lenovo", "Between Dell and Lenovo, Lenovo is cheaper.", 1, False),
        (LAPTOPS, "Lenovo", "Lenovo. Dell costs €40 more.", 1, False),
        (LAPTOPS, "Lenovo", "Lenovo, not Dell", 1, False),
        ("Which is cheaper, the Dell XPS or the Lenovo Yoga?", "Lenovo", "It is the Lenovo Yoga.", 1, False),
        ("Who is older, Ada Brandt or Ida Sommer?", "Ada Brandt", "Ida Sommer is older than Ada Brandt.", 0, True),
        ("Who is older, Ada Brandt or Ida Sommer?", "Ada Brandt", "Ada Brandt is older than Ida Sommer.", 1, False),
        ("Is tea or coffee cheaper?", "tea", "Coffee is cheaper than tea.", 0, True),
    ],
)
def test_to_name_the_gold_option_is_not_to_pick_it(question, gold, answer, score, borderline):
    scored = score_reply(answer, [gold], question)
    assert (scored.value, scored.borderline) == (score, borderline)
