"""The figures of a run, as Markdown tables."""

from typing import NamedTuple


class Figure(NamedTuple):
    table: str
    row: str
    value: float
    budget: float | None = None

    @property
    def is_over(self):
        return self.budget is not None and self.value > self.budget

    def format_cell(self):
        value = f"**{_format_number(self.value)}**" if self.is_over else _format_number(self.value)
        return value if self.budget is None else f"{value} ({_format_number(self.budget)})"


def _format_number(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


class Report:
    def __init__(self):
        self._tables = {}  # title, then row, then column

    def add(self, column, figure):
        rows = self._tables.setdefault(figure.table, {})
        rows.setdefault(figure.row, {})[column] = figure

    def render_markdown(self):
        return "\n\n".join(_format_table(title, rows) for title, rows in self._tables.items())


def _format_table(title, rows):
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [f"### {title}", "", f"| | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for name, row in rows.items():
        cells = [row[column].format_cell() if column in row else "" for column in columns]
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)
