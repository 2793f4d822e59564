# The commands that need no site installation. The client wheel contains only these.
CLIENT_COMMANDS = (
    *("login", "logout", "search", "show", "add", "remove", "list", "sync", "unsync"),
    *("run", "connect", "publish", "probe", "completion"),
)
