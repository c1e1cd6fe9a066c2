"""Ingress and egress: a block for each table and condition, with the actions inlined."""

from __future__ import annotations

import graphlib

from p4loom.engine.codegen import arithmetic
from p4loom.engine.codegen.calculations import calculate
from p4loom.engine.codegen.expressions import Scope
from p4loom.engine.codegen.function import POINTER, Block, Function, Value, constant
from p4loom.engine.codegen.primitives import emit_action
from p4loom.engine.document import Node
from p4loom.engine.externs import CHOICE_BYTES
from p4loom.engine.layout import SHARED_SLOTS, WORD_BYTES
from p4loom.engine.matching import Action, TableType
from p4loom.engine.tables import ADDRESSES, GROUP


class ControlEmitter:
    """Emits the function for one of the JSON's pipelines."""

    def __init__(self, function: Function, control: Node) -> None:
        self._function = function
        self._control = control
        self._nodes = {
            name: (kind, node)
            for kind in ("tables", "conditionals", "action_calls")
            for name, node in control[kind].by_name().items()
        }
        self._blocks = {name: function.block() for name in self._nodes}
        self._done = function.block()
        self._exited = function.variable(1)
        self._successors: dict[str, set[str]] = {}
        self._current = ""

    def emit(self) -> None:
        """Refuses a control with a cycle, so that every control ends."""
        function = self._function
        function.ir.branch(self._target(self._control["init_table"]))
        for name, (kind, node) in self._nodes.items():
            self._current = name
            function.ir.position_at_end(self._blocks[name])
            if kind == "tables":
                self._table(function.program.tables[name])
            elif kind == "conditionals":
                holds = Scope(function).condition(node["expression"])
                function.ir.cbranch(
                    holds, self._target(node["true_next"]), self._target(node["false_next"])
                )
            else:
                action = node["action_id"].find(function.program.actions, "action")
                self._run(action, function.zeros(action.data_bytes))
                function.ir.branch(self._target(node["next_node"]))
        function.ir.position_at_end(self._done)
        function.ir.ret_void()
        try:
            graphlib.TopologicalSorter(self._successors).prepare()
        except graphlib.CycleError as error:
            self._control.fail(f"the control has a cycle through '{error.args[1][0]}'")

    def _target(self, name: Node) -> Block:
        if not name:
            return self._done
        block = name.find(self._blocks, "table or condition")
        self._successors.setdefault(self._current, set()).add(name.value)
        return block

    def _run(self, action: Action, data: Value) -> None:
        """As in BMv2, `exit` takes effect when its action ends."""
        function, body = self._function, action.node["primitives"]
        scope = Scope(function, action, data)
        emit_action(scope, body, lambda: function.store(constant(1, 1), self._exited))
        if any(call["op"].value == "exit" for call in body):
            with function.when(function.load(self._exited, 1)):
                function.ir.branch(self._done)

    def _table(self, table: TableType) -> None:
        function = self._function
        actions = {action.id: action for action in table.actions.values()}
        if table.is_direct_call and table.default[0] in actions:
            action = actions[table.default[0]]
            self._run(action, function.static_bytes(table.default[1]))
            self._leave(table, action, constant(0, 1))
            return
        choice, hit = self._look_up(table)
        otherwise = function.block()
        dispatch = function.ir.switch(function.load(choice), otherwise)
        for action in actions.values():
            block = function.block()
            dispatch.add_case(action.id, block)
            function.ir.position_at_end(block)
            self._run(action, function.at(choice, CHOICE_BYTES))
            self._leave(table, action, hit)
        function.ir.position_at_end(otherwise)
        self._leave(table, None, hit)

    def _leave(self, table: TableType, action: Action | None, hit: Value) -> None:
        following = table.node["next_tables"]
        usual = table.node["base_default_next"]
        if action and following.has(action.name):
            usual = following[action.name]
        on_hit, on_miss = (
            self._target(following[case] if following.has(case) else usual)
            for case in ("__HIT__", "__MISS__")
        )
        self._function.ir.cbranch(hit, on_hit, on_miss)

    def _look_up(self, table: TableType) -> tuple[Value, Value]:
        function, shared = self._function, self._function.shared
        index = function.load_pointer(
            function.at(shared, WORD_BYTES * (len(SHARED_SLOTS) + table.number))
        )
        length = function.get("counted_length")
        search = f"look_up_{table.words}"
        if table.range_masks or search not in ADDRESSES:
            search = "look_up"
        choice = function.call(search, shared, index, self._key(table), length, result=POINTER)
        hit = function.compare(function.get("hit"), "!=", 0)
        if table.meter:
            with function.when(hit):
                target = Scope(function).fixed_field(table.meter["result_target"])
                target.write(arithmetic.computed(function, function.get("color")))
        if table.profile and table.profile["selector"]:
            choice = self._select(choice, table.profile["selector"])
        with function.when(function.compare(function.get("trace"), "!=", 0)):
            function.call("trace_lookup", shared, index, choice, constant(table.data_bytes))
        return choice, hit

    def _key(self, table: TableType) -> Value:
        function = self._function
        parts = [
            function.ir.and_(
                Scope(function).fixed_field(key.target).read().low(key.width),
                constant(key.mask, key.width),
            )
            for key in reversed(table.keys)
            if key.width
        ]
        address = function.variable(64 * table.words)
        if parts:
            function.store(function.resize(function.concatenate(parts), 64 * table.words), address)
        return address

    def _select(self, choice: Value, selector: Node) -> Value:
        function = self._function
        chosen = function.variable()
        function.store(choice, chosen)
        with function.when(function.compare(function.load(choice), "==", GROUP)):
            hashed = calculate(function, selector)
            function.store(function.call("choose_member", choice, hashed, result=POINTER), chosen)
        return function.load_pointer(chosen)
