"""Fitting an approach directly, to look at single coalitions."""

import numpy as np

from flowshap.approaches.conditionals import Conditionals
from flowshap.data.table import Table
from flowshap.values.context import ValuesContext


class Fitted:
    def __init__(self, approach, frame, model=lambda rows: np.zeros(len(rows)), **options):
        context = ValuesContext.of(model, frame, None, None, options)
        self.schema, self.training = context.problem.schema, context.training
        self.conditionals = Conditionals.fit(approach, self.training)

    def encode(self, frame):
        return self.schema.encode(Table(frame, "X"))[0]

    def given(self, known):
        return self.conditionals.given(np.isin(self.schema.names, known))

    def shares(self, known, frame):
        """Explained rows x background rows: each donor's share. A last column is the row itself."""
        donors = self.given(known).weigh(self.encode(frame))
        shares = np.zeros((len(frame), len(self.training.background) + 1))
        for own, start, stop in zip(shares, donors.start, donors.stop, strict=True):
            own[donors.index[start:stop]] = donors.weights[start:stop]
        return shares / shares.sum(axis=1, keepdims=True)

    def draws(self, known, frame, n_draws=2000):
        """Each hidden column's cells, by name: rows x draws."""
        shape = (len(frame), n_draws, self.conditionals.n_uniforms)
        cells = self.given(known).draw(self.encode(frame), np.random.default_rng(0).random(shape))
        hidden = [name for name in self.schema.names if name not in known]
        return dict(zip(hidden, cells.transpose(2, 0, 1), strict=True))

    def column(self, name):
        return self.training.background.rows[:, self.schema.positions[name]]
