"""What docs/model-card.md says of facts in print, on real packs, receipts and banknotes."""

import json
import sys

from edgecap.evaluation.print_facts import print_report
from edgecap_runtime import Assistant, Captioner

LEAST_RIGHT = {"expiry": 75, "total": 80, "banknote": 60}
LEAST_FIRM = {"expiry": 80, "total": 80, "banknote": 28}
MOST_FIRMLY_WRONG = {"expiry": 1, "total": 1, "banknote": 0}


def test_the_fact_is_given_and_a_wrong_one_is_not_given_firmly(real_data, exported, speech_models, tmp_path):
    rows = (real_data / "print/test.jsonl").read_text().splitlines()
    (tmp_path / "facts.jsonl").write_text("\n".join(row for row in rows if json.loads(row)["kind"] in LEAST_RIGHT))
    assistant = Assistant(Captioner.load(exported("siglip2-base")[0], threads=1), threads=1, find_model=speech_models)
    figures = print_report(assistant, tmp_path / "facts.jsonl", real_data / "print")
    print(figures, file=sys.stderr)
    for kind, least in LEAST_RIGHT.items():
        assert figures[f"{kind}_right"] >= least
        assert figures[f"{kind}_firmly_wrong"] <= MOST_FIRMLY_WRONG[kind]
        assert figures[f"{kind}_firm_of_right"] >= LEAST_FIRM[kind]
    assert figures["banknote_right_of_hedged"] >= 80
