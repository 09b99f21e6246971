"""The one walk over a form, forwards and backwards."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import repeat
from operator import add
from typing import Any, ClassVar, TypeVar

from uamp._util.deadline import check_deadline
from uamp.models.form.dag import Form, no_rule
from uamp.models.form.operations import INPUT, Operation

Value = TypeVar("Value")


class Rules:
    """What an analysis does at each operation: a method for each, under the name in the operation's `rule`.

    Going forwards, a rule takes the operation and its inputs' values, and gives its own value. Going
    backwards, it takes the operation and its own value, and gives what goes to its input, or a list with
    what goes to each if it joins several.
    """

    analysis: ClassVar[str]
    """Its name, for error messages."""

    def merge(self, received: dict[Any, Any]) -> Any:
        """Going backwards, join what the several readers of one value sent to it."""
        return reduce(add, received.values())

    def unchanged(self, op: Operation, x: Value) -> Value:
        """The rule for an operation that an analysis need not react to."""
        return x

    def to_each(self, op: Operation, x: Value) -> Iterable[Value]:
        """Going backwards, the rule for a join that sends the same to all its inputs."""
        return repeat(x)


def forward(form: Form, rules: Rules, start: Any, until: Operation | None = None) -> Any:
    """From the input's value to the output's, or to that of `until`. It keeps no value longer than needed."""
    values = {INPUT: start}
    for op, inputs in form.inputs_of.items():
        check_deadline()
        read = (values.pop(each) if form.last_reader[each] is op else values[each] for each in inputs)
        values[op] = rule_for(op, rules)(op, *read)
        if op is until:
            break
    return values[until or form.output]


def backward(form: Form, rules: Rules, start: Any) -> Any:
    """From the output's value to the input's."""
    received: dict[Operation, dict[Operation, Any]] = {form.output: {form.output: start}}

    def value_of(op: Operation) -> Any:
        parts = received.pop(op)
        return parts.popitem()[1] if len(parts) == 1 else rules.merge(parts)

    for op, inputs in reversed(form.inputs_of.items()):
        check_deadline()
        sent = rule_for(op, rules)(op, value_of(op))
        for each, part in zip(inputs, sent if op.joins else [sent], strict=False):
            received.setdefault(each, {})[op] = part
    return value_of(INPUT)


def rule_for(op: Operation, rules: Rules) -> Callable[..., Any]:
    if rule := getattr(rules, op.rule, None):
        return rule
    raise no_rule(op, rules.analysis)
