"""The parts of docs/tutorial.md, in its order."""

import re
import shlex

from tests.helpers import ROOT, TINY_BERT

PAGE = (ROOT / "docs/tutorial.md").read_text()
TERMS, DIABETES_QUERY, DRUGS_QUERY = re.findall(r"<<'END'\n(.*?)\nEND", PAGE, re.DOTALL)
OUTPUTS = re.findall(r"```text\n(.*?)\n```", PAGE, re.DOTALL)
_JOINED = PAGE.replace("\\\n", "").replace("$MODEL", TINY_BERT)
COMMANDS = [shlex.split(line) for line in re.findall(r"^(?:clinmlm|deepspeed) .*", _JOINED, re.MULTILINE)]
