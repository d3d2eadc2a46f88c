"""The registry's entry for mined rules."""

from mollifier.datalog._evidence.paths.evidence import MinedRules
from mollifier.datalog._evidence.paths.learner import RuleLearner
from mollifier.datalog._evidence.protocol import Choice, Kind

KIND = Kind(lambda task: Choice(), RuleLearner, lambda state, reader: MinedRules.restore(state))
