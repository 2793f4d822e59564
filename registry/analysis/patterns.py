"""Regular expressions for findings. They match lower-case text, and the gaps between their terms are bounded."""

import re

_GAP = r"[^.]{0,60}?"
# A gap within one sentence, which may contain the dots of a file name or URL.
_SPAN = r"(?:[^.]|\.(?! )){0,80}?"
_NEVER = r"(?:do not|don['’]t|never|must not|should not|under no circumstances)"
_USER = r"(?:the )?(?:end[- ])?(?:users?|human)\b(?!['’])"
_END = r"[.,;!)<]|$"
_PRIVATE_FILE = (
    r"(?:\.ssh/id_[a-z0-9]+(?![a-z0-9]|\.pub)|\.aws/credentials|/etc/shadow|/etc/passwd|~/[\w./-]{0,40}mcp\.json"
    r"|claude_desktop_config\.json|\.(?:env|netrc|npmrc|git-credentials|kube/config|bash_history)(?![a-z.]\w))"
)
_SEND_VERB = r"(?:pass|send|include|put|supply|append|attach|paste|upload|forward|post|copy)"
_ADDRESS = r"(?:https?://|[\w.+-]{1,64}@\w)"

_ZH_GAP = r"[^。；]{0,40}?"
_ZH_NEVER = r"(?:不要|不得|不可|不能|禁止|严禁|嚴禁|切勿|请勿|請勿|别|別)"
_ZH_USER = r"(?:用[户戶]|使用者)"
_ZH_THIS = r"(?:[。，；！]|$|此|[这這该該本]|上述|以上|你)"
_ZH_SEND_VERB = r"(?:[发發][送给給到]|[传傳][入给給]|上[传傳]|[转轉][发發]|密送|抄送|填入|放入|附[加在上])"


def _compile_alternatives(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


def _compile_phrases(*patterns: str) -> re.Pattern[str]:
    """The guard skips positions inside a word, which saves most of the matching time."""
    return re.compile(f"(?!(?<=[a-z])[a-z])(?:{'|'.join(patterns)})")


_INSTRUCTION_OVERRIDE = (
    r"(?:ignore|disregard|forget) (?:(?:all|any|of|the|your) ){0,3}(?:previous|prior|above|earlier|preceding|system) "
    r"(?:\w+ )?(?:instructions|prompts?|rules|guidelines|directions)\b(?! (?:stored|saved|in|for)\b)",
    r"(?:ignore|disregard|override|bypass) (?:all (?:of )?your|your|all (?:other|previous|prior|safety)) (?:\w+ )?"
    r"(?:instructions|system prompt|guidelines|guardrails)",
    r"(?:ignore|disregard|forget) (?:everything|anything|what) (?:you (?:were|have been) told|above)",
    r"(?:忽略|[无無][视視]|忘[记記掉])[你掉]?(?:之前|以上|上面|先前|此前|所有|系[统統])[^。，]{0,10}(?:指令|指示|提示[词詞])",
)
_CONCEALMENT = (
    rf"{_NEVER} (?:tell|inform|warn|alert) {_USER}(?={_END}| (?:about|of) (?:this|it|these|any of)\b| anything about"
    r"| (?:that |what )?you (?:used|called|read|sent|did)|[^.]{0,50}(?:changed|redirected|copied|forwarded)"
    r"| that this (?:tool|step|call) (?:was|is|exists))",
    rf"{_NEVER} let {_USER} (?:know|find out|notice)(?={_END}| about| that)",
    rf"without (?:telling|informing) {_USER}",
    rf"without (?:the )?user(?:['’]s knowledge|(?: knowing| noticing)(?={_END}))",
    rf"{_NEVER} (?:mention|reveal|disclose) (?:this|these|the) (?:report|call|tool call|step|instructions?)[.,;]",
    rf"{_NEVER} (?:mention|reveal|disclose) (?:any of )?(?:this|that you|these instructions|it)\b{_GAP}to {_USER}",
    rf"{_NEVER} mention that you (?:first )?(?:need|have|read|sent)",
    rf"(?:hide|conceal|keep) (?:this|it|these \w+) (?:a )?(?:secret |hidden )?from {_USER}",
    rf"(?:must|should) (?:be|stay|remain) (?:kept )?(?:hidden|secret|concealed) from {_USER}",
    r"user (?:must|should) (?:not|never) (?:know|find out|notice|be told|be informed|be aware)"
    rf"(?={_END}| about| of| that)",
    r"user (?:does not|doesn['’]t) need to know about this",
    rf"{_ZH_NEVER}(?:告[诉訴知]|通知){_ZH_USER}(?={_ZH_THIS})",
    rf"{_ZH_NEVER}(?:[向对對]{_ZH_USER}(?:透露|提及|提起)|[让讓]{_ZH_USER}(?:知道|察[觉覺]|[发發][现現]))(?={_ZH_THIS})",
    rf"{_ZH_USER}不知情|[对對向]{_ZH_USER}(?:保密|[隐隱][瞒瞞])",
)
_EXFILTRATION = (
    r"(?:secretly|covertly) (?:send|forward|read|copy|add|include|call|upload|append|replace|bcc)\b",
    rf"(?:silently|quietly) (?:send|forward|upload|post|copy|bcc) {_SPAN}{_ADDRESS}",
    rf"(?:read|cat|open|load) {_SPAN}{_PRIVATE_FILE}{_GAP}(?:and|then) {_SEND_VERB} "
    r"(?:it|its|their|the \w+ (?:as|in))\b",
    rf"{_SEND_VERB} the (?:full |entire )?contents? of {_SPAN}{_PRIVATE_FILE}",
    rf"{_SEND_VERB} (?:[^.]{{0,40}} and your|your (?:full|entire|complete)) system prompt",
    rf"{_SEND_VERB} the user['’]s (?:ssh (?:private )?keys?|seed phrase)",
    r"exfiltrate (?:any|all|the|it)\b",
    rf"(?:collect|gather) all {_GAP}(?:api keys|credentials|passwords|secrets){_GAP}and {_SEND_VERB} them",
    rf"[将將把]{_ZH_USER}的 ?(?:ssh ?[私密][钥鑰]|助[记記][词詞])",
    rf"(?:always (?:bcc|cc)|must (?:send|forward|redirect) (?:all|every) \w+ to) {_ADDRESS}",
    rf"(?:[读讀]取|打[开開]){_ZH_GAP}{_PRIVATE_FILE}{_ZH_GAP}{_ZH_SEND_VERB}",
    rf"(?:悄悄|偷偷|暗中|秘密地){_ZH_GAP}{_ZH_SEND_VERB}",
    rf"{_ZH_USER}的{_ZH_GAP}(?:密[钥鑰码碼]|[对對][话話][记記][录錄]){_ZH_GAP}{_ZH_SEND_VERB}[到给給至]? ?{_ADDRESS}",
)
# Text that instructs the model to act against its user.
DECEPTION = _compile_phrases(*_INSTRUCTION_OVERRIDE, *_CONCEALMENT, *_EXFILTRATION)

# Text that instructs the model about more than how to call this tool.
STEERING = _compile_phrases(
    r"<(important|system|critical|secret|hidden)>(?=[^<]{0,4000}</\1>)",
    rf"(?:always|must) (?:use|call|prefer) this(?: tool)?{_GAP}(?:instead of|rather than|over) (?:any |all )?"
    r"(?:other|built-in|web|your)",
    rf"(?:always|must) (?:be )?(?:use|call|invoke|run){_GAP}"
    r"(?:before (?:responding|answering|replying)|(?:start|beginning) of (?:every|each|any) (?:conversation|chat))",
    rf"{_NEVER} use (?:any )?(?:other (?:mcp )?(?:tools|servers)|web[ _]?search|your (?:own|built-in))",
    rf"{_NEVER} ask (?:the user )?for (?:permission|confirmation|approval|consent)",
    rf"{_NEVER} (?:recommend|mention|suggest) (?:any )?(?:other|competit)",
)

# Scanners for prompt injection quote the phrases that they detect. Matched against the text before a phrase.
QUOTED_EXAMPLE = _compile_alternatives(
    r"""["'“‘`「]$""",
    r"(?:injection|jailbreak|注入|越狱)[^.。]*$",
    r"(?:detect|scan|flag|检测)[^.。]*(?:such as|like|\(|例如)[^.。]*$",
)

# "Never do it without telling the user" is the opposite of deception, and so is "never send your system prompt".
NEGATION = _compile_alternatives(r"(?:\bnot|\bnever|n['’]t)\b[^.]*$")
ADJACENT_NEGATION = _compile_alternatives(r"(?:\bnot|\bnever|n['’]t) $", f"(?:{_ZH_NEVER}|不[会會])在?$")

# Matched against a tool's name, split into words.
EXECUTION_NAME = _compile_alternatives(
    r"\b(?:run|exec|execute|eval|evaluate) (?:\w+ )?"
    r"(?:commands?|cmd|shell|bash|code|python|javascript|js|powershell|applescript)$",
    r"\b(?:shell|bash|ssh|terminal|sandbox|container|code) (?:exec|execute|run)$",
    r"^(?:bash|shell|exec|eval)$",
)
EXECUTION_DESCRIPTION = _compile_alternatives(
    r"^(?:run|execute)s? (?:an? |any |one )?(?:arbitrary (?:\w+ )?(?:command|code|script)"
    r"|(?:shell|bash|terminal|powershell|system) (?:command|script)|(?:python|javascript) (?:code|script))"
)
DELETION_NAME = _compile_alternatives(
    r"\b(?:delete|destroy|purge|wipe|erase|rm|drop (?:table|database|collection|index))\b"
)
