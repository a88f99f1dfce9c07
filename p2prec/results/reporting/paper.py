"""A paper's main table: accuracy and exposure side by side, with the best in bold."""

from p2prec.results.reporting.runs import NONE, Measure
from p2prec.results.reporting.study import Study
from p2prec.results.reporting.tables import Entry, ReportTable, context, pairing_entry, worst_entry

BETTER, WORSE = "*", "°"


def paper_tables(study: Study) -> list[ReportTable]:
    """Defenses are rows, and each attack has a pair of columns. With one, attacks are rows."""
    measures = [each for each in study.headline if each == study.accuracy]
    measures += [each for each in study.headline if each == study.exposure]
    if not measures:
        return []
    options, title = study.options, " and ".join(map(study.role, measures)).capitalize()
    header = [
        options.metric_label(m.name) + (" ↓" if m == study.exposure else " ↑") for m in measures
    ]
    about = context(study, study.accuracy).strip()
    title += " on validation items" * (study.kind == "validation")
    attacks = list(map(study.attack_label, study.attacks))
    columns = [[_column(study, a, measure) for measure in measures] for a in study.attacks]
    if len(study.defenses) == 1:
        rows = [
            [Entry(a), *(each[0] for each in pair)]
            for a, pair in zip(attacks, columns, strict=True)
        ]
        title += f" with {study.defense_label(study.defenses[0])}"
        return [ReportTable("main", title, about, ["attack", *header], rows, options)]

    if len(set(study.attacks) - {NONE}) > 1:
        attacks.append("worst case")
        columns.append([_worst_column(study, measure) for measure in measures])
    flat = [column for pair in columns for column in pair]
    rows = [
        [Entry(study.defense_label(defense)), *entries]
        for defense, *entries in zip(study.defenses, *flat, strict=True)
    ]
    about = f"Bold: the best in its column. {_signs_explained(study, flat)}{about}"
    header = ["defense", *header * len(columns)]
    return [ReportTable("main", title, about, header, rows, options, groups=attacks)]


def _column(study: Study, attack: str, measure: Measure) -> list[Entry]:
    tests, entries = study.tests(measure, "rival"), []
    for defense in study.defenses:
        entry = pairing_entry(study, study.pairings[attack, defense], measure)
        if (test := tests.get((attack, defense))) and test.significant:
            better = (test.difference.mean < 0) == (measure == study.exposure)
            entry = entry._replace(sign=BETTER if better else WORSE)
        entries.append(entry)
    return _best_in_bold(study, measure, entries, [bool(entry.estimate) for entry in entries])


def _worst_column(study: Study, measure: Measure) -> list[Entry]:
    cases = [study.worst(defense, measure) for defense in study.defenses]
    entries = [
        worst_entry(study, defense, measure)._replace(
            note=f"{worst.missing} missing" if worst and worst.missing else ""
        )
        for defense, worst in zip(study.defenses, cases, strict=True)
    ]
    # An attack without a result might have been the worst.
    return _best_in_bold(study, measure, entries, [bool(w and not w.missing) for w in cases])


def _best_in_bold(
    study: Study, measure: Measure, entries: list[Entry], eligible: list[bool]
) -> list[Entry]:
    """By the digits shown, so that equal numbers look alike. Where all are equal, none is best."""
    scores = [
        float(entry.text) if may and not entry.wrecked else None
        for entry, may in zip(entries, eligible, strict=True)
    ]
    if len(set(scores)) < 2:
        return entries
    best = (min if measure == study.exposure else max)(s for s in scores if s is not None)
    return [entry._replace(strong=s == best) for entry, s in zip(entries, scores, strict=True)]


def _signs_explained(study: Study, columns: list[list[Entry]]) -> str:
    if study.options.compare not in study.defenses:
        return ""
    chosen = study.defense_label(study.options.compare)
    worse = f" ({WORSE}: worse)" * any(e.sign == WORSE for column in columns for e in column)
    return (
        f"{BETTER}: {chosen} is better than this{worse}, with p<0.05 by a two-sided paired t test "
        "and Holm's correction for each metric. "
    )
