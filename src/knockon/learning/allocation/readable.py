"""A short SQL rule that comes close to a learned allocation."""

from typing import NamedTuple

import numpy as np

from knockon.data.codes import as_text
from knockon.data.encoder import OneHot
from knockon.data.log import Log
from knockon.policies.menu import Menu
from knockon.policies.sql import identifier, literal

MOST_TERMS = 3
WORTH_A_TERM = 0.03
"""The share of the variance in who is treated that a further term must explain."""


class Term(NamedTuple):
    sql: str
    values: np.ndarray


def readable_rule(
    log: Log, menu: Menu, levels: np.ndarray, eligible: np.ndarray, condition: str | None
) -> str:
    """Ranks rows by a few covariates, and treats as many as `levels` does, at its commonest level.

    `condition` is the SQL that gave `eligible`. Under a limit the rule is a `top`, so it is never exceeded.
    """
    level = commonest_level(levels)
    off, on = (_action(log, menu.actions[each]) for each in (0, level))
    treated = levels[eligible] > 0
    if not treated.any():
        return off
    sql, score = _score([Term(sql, values[eligible]) for sql, values in _terms(log)], treated)
    if np.isfinite(menu.limit) and menu.costs[level]:
        count = min(
            round(treated.sum() / (log.frame[-1] + 1)),
            int(menu.limit / menu.costs[level] + 1e-9),
            *([np.bincount(log.frame, eligible).min()] if condition else []),
        )
        ranked = f"CASE WHEN {condition} THEN {sql} ELSE -1e99 END" if condition else sql
        return f"top({int(count)}, {ranked})"
    tests = [f"({condition})"] if condition else []
    if not treated.all():
        tests.append(f"{sql} > {_threshold(score, treated.mean())}")
    return f"CASE WHEN {' AND '.join(tests)} THEN {on} ELSE {off} END" if tests else on


def commonest_level(levels: np.ndarray) -> int:
    return 1 + int(np.bincount(levels, minlength=2)[1:].argmax())


def _score(terms: list[Term], treated: np.ndarray) -> Term:
    """Forward selection by least squares. The weights are scaled to the first, and keep two digits."""
    chosen: list[Term] = []
    target = treated - treated.mean()
    left, slopes = target, np.zeros(0)
    for _ in range(MOST_TERMS):
        related = [abs(left @ term.values) / (term.values.std() or np.inf) for term in terms]
        if not any(related):
            break
        trial = [*chosen, terms[int(np.argmax(related))]]
        spread = np.array([term.values.std() for term in trial])
        columns = np.column_stack([term.values - term.values.mean() for term in trial]) / spread
        fitted = np.linalg.lstsq(columns, target)[0]
        residual = target - columns @ fitted
        if chosen and left @ left - residual @ residual < WORTH_A_TERM * (target @ target):
            break
        chosen, left, slopes = trial, residual, fitted / spread
    sql, values = "", np.zeros(len(treated))
    for term, slope in zip(chosen, slopes / np.abs(slopes[:1]), strict=True):
        size = float(f"{abs(slope):.2g}")
        sql += f" {'+' if slope > 0 else '-'} {'' if size == 1 else f'{size:g} * '}{term.sql}"
        values += np.sign(slope) * size * term.values
    return Term(sql.removeprefix(" + ").replace(" - ", "-", sql.startswith(" - ")) or "0", values)


def _threshold(score: np.ndarray, share: float) -> str:
    """The shortest number that about this share of the scores exceed."""
    distinct, counts = np.unique(score, return_counts=True)
    above = 1 - counts.cumsum() / len(score)
    place = int(np.abs(above - share).argmin())
    exact = distinct[place : place + 2].mean()
    texts = (f"{float(f'{exact:.{digits}g}'):.15g}" for digits in range(2, 16))
    return next(
        (text for text in texts if abs((score > float(text)).mean() - above[place]) < 0.005), str(exact)
    )


def _terms(log: Log) -> list[Term]:
    terms = []
    for name, part in log.encoder.parts.items():
        values, column = log.columns[name], identifier(name)
        if isinstance(part, OneHot):
            for level in part.levels:
                test = "IS NULL" if level is None else f"= {literal(level)}"
                terms.append(Term(f"CASE WHEN {column} {test} THEN 1 ELSE 0 END", 1.0 * (values == level)))
        else:
            usual = float(f"{part.centre:.6g}")
            sql = f"coalesce({column}, {usual:g})" if part.gaps else column
            terms.append(Term(sql, np.where(np.isnan(values), usual, values)))
    return terms


def _action(log: Log, action: np.ndarray) -> str:
    value = log.space.decode(action[None])[0]
    return literal(value) if isinstance(value, str) else as_text(value)
