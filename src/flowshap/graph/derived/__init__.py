"""Columns that were computed from their causes, by a formula or by a rule.

They have no noise and often a kink or a step, which a smooth distribution only approaches. So they
are looked for first.
"""
