"""Guards from a few lines of configuration, and secrets to find. Each is in pieces, so that none is a literal."""

from mcp_guard.config.model import Config
from mcp_guard.config.state import state_folder
from mcp_guard.core.model import Tool
from mcp_guard.guards.guards import Guards

AWS_KEY = "AK" + "IA" + "W3X5" * 4
KEY_LINES = [
    "-----BEGIN RSA " + "PRIVATE KEY-----",
    "Mi/E" * 16,
    "b+Q9" * 16,
    "Zm9v==",
    "-----END RSA " + "PRIVATE KEY-----",
]

SECRETS = [
    ("aws", "", AWS_KEY, ""),
    ("aws", "aws_secret_access_key = ", "wJ4/r+Ut" * 5, ""),
    ("github", "", "gh" + "p_" + "a1B2" * 9, ""),
    ("github", "", "github" + "_pat_" + "a1B2_c" * 13, ""),
    ("slack", "", "xo" + "xb-" + "1234567890-" * 2 + "aB3d" * 6, ""),
    ("slack", "https://hooks.slack" + ".com/services/", "T0123ABCD/B0123ABCD/" + "aB3d" * 6, ""),
    ("anthropic", "", "sk-" + "ant-api03-" + "aB3_-d" * 15 + "AA", ""),
    ("openai", "", "sk-" + "proj-" + "aB3_d" * 20, ""),
    ("openai", "", "sk-" + "aB3d" * 12, ""),
    ("google", "", "AI" + "za" + "Sy3_b" * 7, ""),
    ("jwt", "", "ey" + "JhbGciOiJIUzI1NiJ9." + "ey" + "JzdWIiOiIxIn0." + "c2ln-_" * 7, ""),
    ("private-key", "", "\n".join(KEY_LINES), ""),
    ("bearer", "Authorization: Bearer ", "abc" + "123/def", ""),
    ("bearer", "sent bearer ", "9f8e" * 8, ""),
    ("url-password", "postgres://app:", "s3cr" + "@t!", "@db.example.com:5432/app"),
    ("url-password", "redis://:", "hunter" + "2", "@cache"),
]
"""Each one's kind, the text before it, the secret, and the text after it."""

PUBLIC_ADDRESS = "93.184.216.34"


class Resolver:
    """Stands in for DNS, and remembers what it was asked."""

    def __init__(self, names=None):
        self.names = names or {}
        self.asked = []

    async def __call__(self, name):
        self.asked.append(name)
        if name not in self.names:
            raise OSError("no such name")
        return self.names[name]


def guards_for(*, previous=None, resolver=None, **settings):
    return Guards(Config.model_validate(settings), state_folder(), previous, resolve=resolver or Resolver())


def tool(ref="app.run", **members):
    server, _, name = ref.partition(".")
    return Tool(server, {"name": name, **members})


async def refusal_of(guards, arguments=None, *, called=None, ask=None):
    return (await guards.admit(called or tool(), arguments or {}, ask)).refusal
