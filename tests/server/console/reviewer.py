"""What a reviewer does with her hands, and where things stand on her screen."""

from tests.browser import expect, press

_FIND = """(root, word) => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range();
    while (!walker.nextNode().data.includes(word));
    const node = walker.currentNode, start = node.data.indexOf(word);
    range.setStart(node, start);
    range.setEnd(node, start + word.length);
    return range.getBoundingClientRect().toJSON();
}"""


def box_of(page, word, place="#call"):
    """Where the word first stands."""
    return page.locator(place).evaluate(_FIND, word)


def select(page, word, place="#call"):
    """By dragging the mouse over it."""
    box = box_of(page, word, place)
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["left"] + 1, middle)
    page.mouse.down()
    page.mouse.move(box["right"] - 1, middle, steps=2)
    page.mouse.up()


def decide_by_key(page, key):
    expect(page.locator(f"[data-key={key}]")).to_be_enabled()
    page.keyboard.press(key)
    press(page, "Enter")


def open_call(page, id):
    page.goto(f"/console/queue/{id}")


def is_at(page, id):
    return page.url.endswith(f"/console/queue/{id}")


def status(server, id):
    return server.post(f"tool-calls/{id}/collect")["status"]
