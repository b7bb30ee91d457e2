import io
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Picture

from sojourn.core.errors import Refused
from sojourn.sandbox import editor
from sojourn.sandbox.editor import MAX_LISTED, Image, edit, parse_edit
from sojourn.sandbox.text_file import TextFile

BOM = b"\xef\xbb\xbf"


def replacing(old, new=None):
    return {"command": "str_replace", "path": "a", "old_str": old, "new_str": new}


def inserting(line, text, key="insert_text"):
    return {"command": "insert", "path": "a", "insert_line": line, key: text}


def creating(text):
    return {"command": "create", "path": "a", "file_text": text}


def viewing(view_range=None, path="a"):
    return {"command": "view", "path": path, "view_range": view_range}


class OneFile:
    """Stands in for a sandbox where only the text matters."""

    def __init__(self, data):
        self.data = data

    async def read(self, path, *, max_bytes):
        return self.data

    async def write(self, path, data):
        self.data = data


@pytest.mark.parametrize(
    ("before", "call", "after"),
    [
        (b"a\n\tb\nc", replacing("\tb\n"), b"a\nc"),
        (b"a\r\nb\r\nc\r\n", replacing("a\nb", "x\ny\nz"), b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb", replacing("b", "b\nc"), b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\nd\n", replacing("a\nb\nc\nd", "A\nb\nc\nD"), b"A\r\nb\nc\r\nD\n"),
        (b"a\r\nb\nc\r\nd\n", replacing("a\nb\nc\nd", "a\nc\nd"), b"a\r\nc\r\nd\n"),
        (b"a\r\nb\r\n", replacing("a\n", "x\r\n"), b"x\r\nb\r\n"),
        (b"a\r\nb\r\n", replacing("a\r\n", "a\n"), b"a\nb\r\n"),
        (BOM + b"caf\xe9 a\rb\x0c", replacing("a\rb", r"é\1"), BOM + b"caf\xe9 \xc3\xa9\\1\x0c"),
        (b"", inserting(0, "a"), b"a\n"),
        (BOM + b"a\r\n", inserting(0, "x\ny"), BOM + b"x\r\ny\r\na\r\n"),
        (b"a\r\nb\n", inserting(1, "x\n\n", key="new_str"), b"a\r\nx\r\n\r\nb\n"),
        (b"a\r\nb", inserting(2, "c"), b"a\r\nb\r\nc"),
        (b"a\x0cb\nc\n", inserting(1, ""), b"a\x0cb\n\nc\n"),
        (BOM + b"a\r\n", creating("x\ny\n"), BOM + b"x\r\ny\r\n"),
        (b"a\r\nb\n", creating("x\n"), b"x\n"),
        (b"\0\r\n", creating("x\n"), b"x\n"),
    ],
)
async def test_an_edit_changes_only_what_it_names(before, call, after):
    await edit(file := OneFile(before), call)
    assert file.data == after


async def test_the_model_is_told_that_a_rewritten_file_keeps_its_bom():
    assert "BOM" in await edit(OneFile(BOM + b"{}"), creating("[]"))
    assert "BOM" not in await edit(OneFile(b"{}"), creating("[]"))


texts = st.lists(st.sampled_from(["a", "b", "\n", "\r\n"])).map("".join)


@given(texts, texts, texts, st.text("ab\n"))
def test_a_replacement_is_what_the_model_sees_and_touches_nothing_around_it(before, old, after, new):
    file = TextFile("a", f"{before}<{old}>{after}")
    changed = file.replaced(f"<{old}>".replace("\r", ""), new)
    assert changed.shown == (before + new + after).replace("\r", "")
    assert changed.text.startswith(before) and changed.text.endswith(after)


@pytest.mark.parametrize(
    ("data", "view_range", "shown"),
    [
        (BOM + b"a\r\n\tb\r\n", None, ":\n     1\ta\n     2\t\tb"),
        (b"a\nb\nc", [2, -1], ":\n     2\tb\n     3\tc"),
        (b"a\nb\nc", "[1, 1]", ":\n     1\ta"),
        (b"a\nb\n", [2, 99], ":\n     2\tb"),
        (b"", None, "is empty."),
        (b"GIF89a is a format", None, "1\tGIF89a is a format"),
        (
            b"caf\xe9",
            None,
            "caf\ufffd\n\nEach \ufffd is a byte that is not UTF-8. Edits keep them, but old_str cannot match one.",
        ),
    ],
)
async def test_a_view_numbers_the_lines(data, view_range, shown):
    assert (await edit(OneFile(data), viewing(view_range))).endswith(shown)


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
async def test_an_image_is_viewed_as_one_whatever_its_name(kind):
    Picture.new("RGB", (2, 2)).save(saved := io.BytesIO(), kind)
    image = await edit(OneFile(saved.getvalue()), viewing())
    assert (image, image.media_type) == (Image(saved.getvalue(), "a"), f"image/{kind}")


@pytest.mark.parametrize(
    ("data", "call", "remedy"),
    [
        (b"a\r\nb\na\nb", replacing("a\nb"), "Multiple occurrences.*lines 1 and 3"),
        (b"aaa", replacing("aa"), "Multiple occurrences"),
        (b"a", replacing("b"), "did not appear"),
        (b"a\n", inserting(2, "x"), r"\[0, 1\]"),
        (b"a\n", viewing([2, 3]), r"\[1, 1\]"),
        (b"PK\x03\x04\0", viewing(), "binary"),
        ("a".encode("utf-16"), replacing("a"), "UTF-16"),
    ],
)
async def test_a_call_that_does_not_fit_the_file_changes_nothing(data, call, remedy):
    with pytest.raises(Refused, match=remedy):
        await edit(file := OneFile(data), call)
    assert file.data == data


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ({"command": "undo_edit", "path": "a"}, "view, create, str_replace, insert"),
        ({"command": "create", "path": "a"}, "file_text"),
        ({"command": "insert", "path": "a", "insert_line": 0}, "insert_text"),
        *((viewing(path=path), "path") for path in (None, "", "a\0", "\ud800", "a/" * 3_000)),
        (viewing([1]), "view_range"),
        (replacing(""), "old_str"),
        ({"command": "str_replace", "path": "a", "old_str": "x", "new_string": "y"}, "new_string"),
        (inserting(-1, "x"), "insert_line"),
        (creating("\ud800"), "file_text"),
    ],
)
def test_a_malformed_call_is_refused_before_it_runs(call, named):
    with pytest.raises(Refused, match=named):
        parse_edit(call)


async def test_the_editor_works_on_a_sandbox(either):
    assert "created" in await edit(either, creating("one\n") | {"path": "/workspace/src/deep/er.py"})
    await edit(either, inserting(1, "two") | {"path": "src/deep/er.py"})
    assert (either.folder / "src/deep/er.py").read_text() == "one\ntwo\n"
    (either.folder / ".git/objects").mkdir(parents=True)
    (either.folder / "link").symlink_to("src")
    listing = await edit(either, viewing(path="/workspace/"))
    assert listing.split("\n")[1:] == ["/workspace/link", "/workspace/src/", "/workspace/src/deep/"]
    with pytest.raises(Refused, match="The path /workspace/a does not exist"):
        await edit(either, replacing("one"))


async def test_a_long_listing_keeps_the_top_level(sandbox):
    for name in ("a", "z"):
        (sandbox.folder / name).mkdir()
    for number in range(MAX_LISTED):
        (sandbox.folder / f"a/{number}").touch()
    assert (await edit(sandbox, viewing(path="."))).endswith("\n/workspace/z/\n... and 2 more.")


@pytest.mark.parametrize("arguments", [viewing(), replacing("one", "two"), inserting(1, "two"), creating("two")])
async def test_no_work_on_a_text_holds_the_event_loop(sandbox, arguments, monkeypatch):
    threads = set()

    def noted(function):
        return lambda *given: threads.add(threading.current_thread()) or function(*given)

    monkeypatch.setattr(editor, "show_lines", noted(editor.show_lines))
    for name in ("replaced", "inserted", "rewritten"):
        monkeypatch.setattr(TextFile, name, noted(getattr(TextFile, name)))
    (sandbox.folder / "a").write_text("one\n")
    await edit(sandbox, arguments)
    assert threads and threading.current_thread() not in threads
