from typing import Any

Json = dict[str, Any]  # a JSON object
