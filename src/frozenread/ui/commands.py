"""The commands of a window, each declared once with its menu, keys and enablement, and the dialog that lists them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from uuid import uuid4

from app_model import Action, Application
from app_model.backends.qt import QCommandRuleAction
from app_model.expressions import parse_expression
from app_model.types import MenuRule, SubmenuItem
from qtpy.QtCore import Qt
from qtpy.QtGui import QAction, QKeySequence
from qtpy.QtWidgets import QDialog, QDialogButtonBox, QGridLayout, QMainWindow, QMenu, QWidget

from frozenread.ui.key_guard import KeyGuard
from frozenread.ui.widgets.controls import make_card, make_column, make_icon, make_label, make_row

MENU_BAR = {
    "File": ("open", "models", "export", "quit"),
    "Case": ("navigation", "case", "filing", "backup", "reports"),
    "Edit": ("history", "review", "draft"),
    "View": ("frames", "map", "deposits", "camera", "panes", "options"),
    "Microscope": ("sources", "capture", "objectives", "setup"),
    "Research": ("mode", "views", "patches", "export"),
    "Help": ("help",),
}
"""The menus and their groups, in display order. A command names its position as "Menu/group"."""
SUBMENUS = {"Tool": ("tools", "options")}
SHORTCUT_COLUMN_COUNT = 4


class CommandRegistry:
    """The app-model application of `window`, with one `QAction` for each command.

    Keys are bound through Qt, since app-model's key codes have no "+" and do not distinguish Enter from Return.
    """

    def __init__(self, window: QMainWindow) -> None:
        self._window = window
        KeyGuard(window)
        self._app = Application(f"frozenread-{uuid4().hex}", raise_synchronous_exceptions=True)
        window.destroyed.connect(partial(_destroy_application, self._app.name))
        self._actions: dict[str, QCommandRuleAction] = {}
        self._conditional_actions: list[QCommandRuleAction] = []
        self._submenus: dict[str, QMenu] = {}
        self.actions_by_category: dict[str, list[QAction]] = defaultdict(list)
        """The actions that have a key, under the headings of `ShortcutDialog`."""

    def add_command(
        self,
        title: str,
        callback: Callable[..., object],
        keys: str | Sequence[str] = (),
        icon: str | None = None,
        tooltip: str = "",
        *,
        category: str,
        menu: str | None = None,
        enablement: str | None = None,
        checkable: bool = False,
    ) -> QAction:
        """Declare a command that works anywhere in the window, and return its action.

        Parameters
        ----------
        title, tooltip : str
            The text in menus and on buttons. `tooltip` defaults to `title`, and the first key is appended to it.
        callback : callable
            Takes no argument, or the new checked state if `checkable`.
        keys : str or sequence of str
            Shortcuts in Qt's portable notation, such as "Ctrl+Z".
        icon : str, optional
            A qtawesome name.
        category : str
            The heading in `ShortcutDialog`.
        menu : str, optional
            "Menu/group", from `MENU_BAR` or `SUBMENUS`. Commands of one group appear in declaration order.
        enablement : str, optional
            A boolean expression of keys that were passed to `update_context`, such as "has_case and not is_live".

        Raises
        ------
        ValueError
            If another command has one of `keys`, since Qt ignores a key that is bound twice.
        """
        keys = [keys] if isinstance(keys, str) else keys
        for key in keys:
            if other := self.find_action(key):
                raise ValueError(f"{key} is the key of both {other.text()!r} and {title!r}.")

        def run_command() -> None:
            callback(*([action.isChecked()] if checkable else []))

        command = Action[[], None](
            id=f"{category}.{title}",
            title=title,
            callback=run_command,
            menus=[_make_menu_rule(menu)] if menu else [],
            enablement=parse_expression(enablement) if enablement else None,
            # An icon would hide the menu item's check mark.
            icon_visible_in_menu=not checkable,
            palette=False,
        )
        self._app.register_action(command)
        self._actions[command.id] = action = QCommandRuleAction(command, self._app, self._window)
        action.setCheckable(checkable)
        action.setToolTip(tooltip or title.rstrip("…"))
        if icon:
            action.setIcon(make_icon(icon))
        if keys:
            action.setShortcuts([QKeySequence(key) for key in keys])
            action.setToolTip(f"{action.toolTip()} ({format_shortcut(action)})")
            self.actions_by_category[category].append(action)
        if enablement:
            self._conditional_actions.append(action)
            action.update_from_context(self._app.context)
        self._window.addAction(action)
        return action

    def add_submenu(self, submenu: QMenu, menu: str) -> None:
        """Insert `submenu` at `menu` ("Menu/group"). It is filled with commands if its title is in `SUBMENUS`."""
        rule, title = _make_menu_rule(menu), submenu.title()
        self._submenus[title] = submenu
        self._app.menus.append_menu_items([(rule.id, SubmenuItem(submenu=title, title=title, group=rule.group))])

    def update_context(self, **values: bool) -> None:
        """Set the context keys `values`, and enable or disable the commands whose enablement depends on them."""
        context = self._app.context
        if any(context.get(key) != value for key, value in values.items()):
            context.update(values)
            for action in self._conditional_actions:
                action.update_from_context(context)

    def find_action(self, key: str) -> QAction | None:
        """Return the action that the shortcut `key` triggers, or None."""
        sequence = QKeySequence(key)
        actions = (action for actions in self.actions_by_category.values() for action in actions)
        return next((action for action in actions if sequence in action.shortcuts()), None)

    def build_menu_bar(self, titles: Sequence[str] = tuple(MENU_BAR)) -> None:
        """Add the menus `titles` to the window. Call it once, after all commands have been declared."""
        for title in titles:
            self._fill_menu(self._window.menuBar().addMenu(f"&{title}"), title)

    def _fill_menu(self, menu: QMenu, menu_id: str) -> None:
        # QModelMenu would create a second action for each command, which buttons and action groups do not share.
        for group in self._app.menus.iter_menu_groups(menu_id):
            menu.addSeparator()
            for item in group:
                if isinstance(item, SubmenuItem):
                    menu.addMenu(submenu := self._submenus[item.submenu])
                    if item.submenu in SUBMENUS:
                        self._fill_menu(submenu, item.submenu)
                else:
                    menu.addAction(self._actions[item.command.id])


def _make_menu_rule(position: str) -> MenuRule:
    menu_id, group = position.split("/")
    # app-model sorts groups by name.
    return MenuRule(id=menu_id, group=f"{(MENU_BAR | SUBMENUS)[menu_id].index(group)}_{group}")


def _destroy_application(name: str, *_: object) -> None:
    Application.destroy(name)


def format_shortcut(action: QAction) -> str:
    """Return the first key of `action` as the platform spells it."""
    return action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)


class ShortcutDialog(QDialog):
    """A list of all commands that have a key, by category."""

    def __init__(self, commands: CommandRegistry, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keys")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        columns: list[list[QWidget]] = [[] for _ in range(SHORTCUT_COLUMN_COUNT)]
        for category, actions in sorted(commands.actions_by_category.items(), key=lambda item: -len(item[1])):
            shortest = min(columns, key=lambda cards: sum(card.sizeHint().height() for card in cards))
            shortest.append(make_card(make_label(category, "heading"), _make_shortcut_table(actions)))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.reject)
        self.setLayout(make_column(make_row(*(make_column(*cards, None) for cards in columns)), buttons, margin=10))


def _make_shortcut_table(actions: list[QAction]) -> QGridLayout:
    table = QGridLayout()
    table.setVerticalSpacing(2)
    for row, action in enumerate(actions):
        table.addWidget(make_label(action.text().rstrip("…"), wrap=False), row, 0)
        table.addWidget(make_label(format_shortcut(action), "key", wrap=False), row, 1, Qt.AlignmentFlag.AlignRight)
    return table
