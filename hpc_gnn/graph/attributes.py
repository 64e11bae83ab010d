"""From a node table's columns to features. Each column gets a recipe in plain JSON, so that a run can repeat it."""

from collections import Counter, defaultdict
from itertools import groupby
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph import sql
from hpc_gnn.graph.features import checked
from hpc_gnn.graph.labels import LabelRules
from hpc_gnn.graph.list_cells import is_bare_vector, is_list, items_of, starts_like
from hpc_gnn.graph.scaling import fit_column, fit_matrix, scaled
from hpc_gnn.graph.tables import Table
from hpc_gnn.words import counted, listed

Recipe = dict[str, Any]  # `name`, `kind`, and the kind's `scaling`, `width` or `values`
NUMBERS, DATES, VECTORS, CATEGORIES, TAGS = "numbers", "dates", "lists of numbers", "categories", "lists of categories"
INDICES = "lists of indices"
MOST_CATEGORIES, MOST_INDICES = 1000, 1 << 22
_NEARLY_A_NUMBER = r"[-+(]?[$€£]? ?\d+([.,'' \x{a0}\x{202f}]\d+)* ?[%€)]?|" + sql.FAILED_FORMULA
_TEXT, _UNCLEAR = np.inf, -np.inf  # what `_number` makes of cells that are neither numbers nor missing
_NUMERIC_FROM = 0.9  # the share of numbers from which a column's other cells are mistakes


class Attributes:
    """The columns of `table`, which DuckDB keeps. Results come in the given `order` of the rows."""

    def __init__(self, table: Table, order: np.ndarray, time_format: str | None) -> None:
        self._table, self._rows, self._order, self._time_format = table, table.rows, order, time_format
        self._numbers: dict[int, np.ndarray] = {}
        self.notes: list[str] = []

    def fit(self, columns: list[int]) -> tuple[list[Recipe], dict[str, list[str]]]:
        """A recipe for each column that can be used, and the names of the others by reason."""
        self._read_numbers(columns)
        recipes, left_out = [], defaultdict(list)
        for column in columns:
            recipe, name = self._fit(column), self._table.title(column)
            if isinstance(recipe, str):
                left_out[recipe].append(name)
            elif self._table.names.count(name) > 1:
                raise UserError(f"{self._table.name} has two columns called {name}. Rename one.")
            else:
                recipes.append({"name": name} | recipe)
        return recipes, left_out

    def encode(self, recipes: list[Recipe]) -> list[Any]:
        """Blocks of features, in the order of the recipes."""
        titles = {self._table.title(column): column for column in range(self._table.scan.width)}
        columns: list[Any] = [
            titles[r["name"]] if r["name"] in titles else self._table.lookup(r["name"]) for r in recipes
        ]
        if lacking := [recipe["name"] for recipe, column in zip(recipes, columns) if column is None]:
            raise UserError(f"{self._table.name} lacks columns that the run was trained on: {listed(lacking)}.")
        self._read_numbers([column for column, recipe in zip(columns, recipes) if recipe["kind"] == NUMBERS])
        blocks: list[Any] = []
        gaps = 0
        for column, recipe in zip(columns, recipes):
            if recipe["kind"] in (CATEGORIES, TAGS):
                blocks.append(self._indicators(column, recipe))
            elif recipe["kind"] == INDICES:
                blocks.append(self._indexed(column, recipe))
            else:
                values = self._values(column, recipe["kind"], recipe.get("width"))
                gaps += int(np.isnan(values).any(axis=1).sum())
                blocks.append(scaled(values, recipe["scaling"]))
        if gaps:
            self.notes.append(f"Filled {counted(gaps, 'empty cell')} of numbers with the column's mean, or 0.")
        runs = ((dense, list(run)) for dense, run in groupby(blocks, lambda block: isinstance(block, np.ndarray)))
        return [np.hstack(run) if dense else sparse.hstack(run) for dense, run in runs]

    def fetch(self, value: str) -> np.ndarray:
        """What an SQL expression is in each row."""
        return self._fetch(value)[self._order]

    def texts(self, column: int) -> np.ndarray:
        return self.fetch(f"coalesce(c{column}::VARCHAR, '')").astype(str)

    def labels(self, column: int, rules: LabelRules) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their labels as `checked_labels` takes them. A row with a list of classes comes once for each."""
        rows = np.arange(len(self._order))
        if is_list(self._table, column):
            items = items_of(self._table, column)
            if self._width(items) > 1 and not (abs(self._flat_numbers(items)) > 1).any():
                return rows, self._values(column, VECTORS, None)
            query = f"FROM (SELECT rowid, unnest({items}) AS label FROM {self._rows}) WHERE label IS NOT NULL"
            mentions, texts = self._table.database.execute(query).fetchnumpy().values()
            return np.argsort(self._order)[mentions], texts.astype(str)
        self._read_numbers([column])
        numbers, texts = self._numbers[column], self.texts(column)
        words = set(texts[np.isinf(numbers)].tolist()) | {
            word for word in rules.known if not word.lstrip("-").isdecimal()
        }
        usual = LabelRules(None, rules.known)  # among numbers, these words are gaps whatever the user's list
        if (
            not all(rules.is_missing(word) or usual.is_missing(word) for word in words)
            or not np.isfinite(numbers).any()
        ):
            return rows, texts
        return rows, np.where(np.isinf(numbers), np.nan, numbers)

    def _fit(self, column: int) -> Recipe | str:
        """A recipe, or the reason why there is none."""
        if is_list(self._table, column) or (
            is_bare_vector(self._table, column) and np.isinf(self._numbers[column]).any()
        ):
            return self._fit_list(column)
        numbers = self._numbers[column]
        if not (filled := np.count_nonzero(~np.isnan(numbers))):
            return "for being empty"
        if np.isinf(numbers).any() and np.isfinite(self._dates(column)).sum() >= _NUMERIC_FROM * filled:
            kind = DATES
        elif np.count_nonzero(numbers < _TEXT) >= _NUMERIC_FROM * filled:
            kind = NUMBERS
        elif starts_like(self._table, column, r"\d\d?[-/]\d\d?[-/]\d\d"):
            return "for holding dates that need --time-format"
        else:
            return self._fit_categories(column, CATEGORIES)
        return {"kind": kind, "scaling": fit_column(self._values(column, kind, None)[:, 0])}

    def _fit_list(self, column: int) -> Recipe | str:
        items = items_of(self._table, column)
        numbers = self._flat_numbers(items)
        if np.isinf(numbers).sum() > (1 - _NUMERIC_FROM) * len(numbers) and not starts_like(
            self._table, column, r".*\s\.\.\.[\s,]"
        ):
            return self._fit_categories(column, TAGS)
        if not len(numbers):
            return "for being empty"
        if (
            np.isfinite(numbers).all()
            and (numbers >= 0).all()
            and (numbers % 1 == 0).all()
            and self._are_indices(items, numbers)
        ):
            if numbers.max() >= MOST_INDICES:
                raise UserError(
                    f"{self._table.name} has the index {numbers.max():.0f} in {self._table.title(column)}, "
                    f"but the limit is {MOST_INDICES - 1:,}. Number the features from 0."
                )
            return {"kind": INDICES, "width": int(numbers.max()) + 1}
        values = self._values(column, VECTORS, None)
        whole = checked(np.nan_to_num(values[~np.isnan(values).all(axis=1)]), self._table.name)
        return {"kind": VECTORS, "width": values.shape[1], "scaling": fit_matrix(whole)}

    def _are_indices(self, items: str, numbers: np.ndarray) -> bool:
        """Lists of many lengths are. Where indices are usual, so are lists of one length that rarely repeat a value."""
        if not (width := self._width(items)):
            return True
        distinct = self._fetch(f"coalesce(len(list_distinct({items})), 0)").sum()
        return self._table.holds_indices and distinct > 0.8 * len(numbers) and numbers.max() >= width

    def _width(self, items: str) -> int:
        """The length of nearly all lists that are not empty, or 0 if there is none such."""
        counts = np.bincount(self._fetch(f"coalesce(len({items}), 0)"), minlength=2)[1:]
        return int(counts.argmax()) + 1 if counts.max() >= _NUMERIC_FROM * counts.sum() else 0

    def _indexed(self, column: int, recipe: Recipe) -> sparse.csr_array:
        """A 1 for each index that a row lists."""
        items = items_of(self._table, column)
        rows = np.arange(len(lengths := self._fetch(f"coalesce(len({items}), 0)"))).repeat(lengths)
        indices = self._flat_numbers(items)
        known = np.isin(indices, np.arange(recipe["width"]))
        return self._ones(rows, np.where(known, indices, -1).astype(np.int64), recipe["width"], recipe["name"])

    def _fit_categories(self, column: int, kind: str) -> Recipe | str:
        rows, words = self._words(column, kind)
        counts = Counter(words[np.isin(rows, self._order)].tolist())
        if kind == CATEGORIES and len(counts) == 1 and counts.total() == len(self._order):
            return "for holding one value only"
        if kind == CATEGORIES and (len(counts) == counts.total() or len(counts) > max(20, counts.total() / 2)):
            return "for holding names or free text"
        values = sorted(counts, key=lambda value: (-counts[value], value))[:MOST_CATEGORIES]
        return {"kind": kind, "values": sorted(values)}

    def _indicators(self, column: int, recipe: Recipe) -> sparse.csr_array:
        rows, words = self._words(column, recipe["kind"])
        index = {value: place for place, value in enumerate(recipe["values"])}
        places = np.array([index.get(word, -1) for word in words.tolist()], np.int64)
        return self._ones(rows, places, len(index), recipe["name"])

    def _ones(self, rows: np.ndarray, places: np.ndarray, width: int, name: str) -> sparse.csr_array:
        """A place of -1 stands for a value that has no feature."""
        if unknown := int(np.count_nonzero(places < 0)):
            self.notes.append(f"Ignored {counted(unknown, 'rare or new value')} in {name}.")
        entries = np.ones(len(places) - unknown, bool), (rows[places >= 0], places[places >= 0])
        height = max(self._order.max(), rows.max(initial=0)) + 1
        return sparse.csr_array(entries, shape=(height, width))[self._order].astype(np.float32)

    def _words(self, column: int, kind: str) -> tuple[np.ndarray, np.ndarray]:
        """Each value in a column of categories, and its row."""
        word = f"unnest({items_of(self._table, column)})" if kind == TAGS else f"c{column}"
        query = f"FROM (SELECT rowid, lower(nfc_normalize({word})) AS word FROM {self._rows}) WHERE word <> ''"
        rows, words = self._table.database.execute(query).fetchnumpy().values()
        return rows, words

    def _values(self, column: int, kind: str, width: int | None) -> np.ndarray:
        """[rows, width] of finite numbers, or NaN where a cell is empty."""
        cell, title = f"c{column}", self._table.title(column)
        if kind == VECTORS:
            items = items_of(self._table, column)
            lengths = self._fetch(f"coalesce(len({items}), 0)")
            width = width or int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
            if not np.isin(lengths, (0, width)).all():
                self._table.fail(
                    [(f"len({items}) NOT IN (0, {width})", f"has a list in {title} whose length is not {width}.")]
                )
            values = np.full((len(lengths), width), np.nan)
            values[lengths > 0] = self._flat_numbers(items).reshape(np.count_nonzero(lengths), width)
            values, bad = values[self._order], f"list_bool_or([isinf({self._number('item')}) FOR item IN {items}])"
        elif kind == DATES:
            values, bad = self._dates(column)[:, None], f"isinf({self._date(cell)})"
        else:
            values, bad = self._numbers[column][:, None], f"isinf({self._number(cell)})"
        if np.isinf(values).any():
            self._table.fail(
                [(bad, f"has something other than plain {kind} in {title}. Mend it, or use --ignore-columns.")]
            )
        return values

    def _read_numbers(self, columns: list[int]) -> None:
        """Many columns in one query, since a table may have thousands."""
        if columns := [
            column for column in columns if column not in self._numbers and not is_list(self._table, column)
        ]:
            cells = f"[{', '.join(f'c{column}' for column in columns)}]"
            values = self._flat_numbers(cells).reshape(-1, len(columns))
            self._numbers |= {column: values[self._order, place] for place, column in enumerate(columns)}

    def _dates(self, column: int) -> np.ndarray:
        return self._fetch(self._date(f"c{column}"))[self._order]

    def _fetch(self, value: str) -> np.ndarray:
        return self._table.database.execute(f"SELECT {value} AS value FROM {self._rows}").fetchnumpy()["value"]

    def _flat_numbers(self, items: str) -> np.ndarray:
        """The numbers in each row's list of texts, one row after another."""
        query = f"SELECT {self._number('item')} AS value FROM (SELECT unnest({items}) AS item FROM {self._rows})"
        return self._table.database.execute(query).fetchnumpy()["value"]

    def _number(self, cell: str) -> str:
        return f"""CASE WHEN {cell} IS NULL THEN 'nan'::DOUBLE ELSE coalesce(
            {sql.number(cell, self._table.decimal_mark)},
            CASE WHEN lower({cell}) IN {sql.MISSING} THEN 'nan'
                WHEN regexp_full_match({cell}, '{_NEARLY_A_NUMBER}') THEN '{_UNCLEAR}'
                ELSE '{_TEXT}' END::DOUBLE) END"""

    def _date(self, cell: str) -> str:
        other = f"CASE WHEN {cell} IS NULL OR lower({cell}) IN {sql.MISSING} THEN 'nan' ELSE '{_TEXT}' END::DOUBLE"
        return f"coalesce({sql.date(cell, self._time_format)}, {sql.date(cell, None)}, {other})"
