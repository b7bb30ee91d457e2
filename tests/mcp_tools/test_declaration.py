import subprocess
import sys

import pytest

from sojourn import AppError, Approval, Mcp

RUN, URL, SECRET = {"command": ["server"]}, {"url": "https://mcp.invalid/"}, "hunter2-hunter2"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either command"),
        (RUN | URL, "not both"),
        ({"command": f"server --key {SECRET}"}, "command is one string"),
        ({"command": []}, "no program"),
        ({"command": ["server", 80]}, "not all text"),
        ({"url": "mcp.invalid/mcp"}, "not a web address"),
        ({"url": "https://mcp.invalid:port/"}, "not a web address"),
        ({"url": f"https://me:{SECRET}@mcp.invalid/"}, "give credentials in auth"),
        ({"url": "http://mcp.invalid/", "auth": SECRET}, "unencrypted"),
        (RUN | {"auth": SECRET}, "auth is for a url"),
        (URL | {"env": ["KEY"]}, "env is for a command"),
        (URL | {"auth": ""}, "token in auth is empty"),
        (URL | {"auth": {"X-Key": f"{SECRET}\nHost: other"}}, "header"),
        (URL | {"auth": ("me", SECRET)}, "auth must be"),
        (RUN | {"env": [f"KEY={SECRET}"]}, "names of variables"),
        (RUN | {"env": {"KEY": None}}, "KEY a value that is not text"),
        (RUN | {"only": "search"}, "only is not a list"),
        (RUN | {"only": []}, "one or more"),
        (RUN | {"effects": "read"}, "effects is not a dict"),
        (RUN | {"effects": {"search": "write"}}, "choose one of 'read'"),
        (RUN | {"approval": True}, "give Approval"),
        (RUN | {"approval": {"erase": Approval}}, "give Approval"),
        (RUN | {"only": ["erase"], "approval": {"earse": Approval()}}, "rule for 'earse'"),
        (RUN | {"timeout": "soon"}, "timeout"),
        (RUN | {"classification": "private"}, "classification"),
    ],
)
def test_a_mistake_is_refused_in_one_line_that_quotes_no_credential(options, cause):
    with pytest.raises(AppError, match=f"^MCP server 'docs': .*{cause}.*$") as caught:
        Mcp("docs", **options)
    assert SECRET not in str(caught.value)


def test_declaring_a_server_does_not_import_the_sdk():
    code = (
        "import sys, sojourn\n"
        "sojourn.Mcp('docs', url='https://mcp.invalid/', auth='token').secret_values()\n"
        "print(*{'mcp', 'mcp_types', 'jsonschema', 'httpx2'} & set(sys.modules), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""
